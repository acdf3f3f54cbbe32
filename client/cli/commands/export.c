#include <unistd.h>

#include "daemon_view.h"
#include "detect.h"
#include "pack.h"
#include "terminal/console.h"
#include "terminal/progress.h"
#include "text.h"
#include "value_array.h"

struct export {
    struct arrays arrays;
    pc_dataset *dataset;
    pc_snapshot *snapshot;
    const char *field;
    struct progress progress;
};

static status_t next_record(struct export *export, pc_query *query, const pc_value **value) {
    export->progress.done++;
    progress_show(&export->progress);
    return pc_snapshot_next(export->snapshot, query, value);
}

static status_t each_array(struct arrays *arrays,
                           status_t (*visit)(void *context, struct slice key, const pc_array *array),
                           void *context) {
    struct export *export = CONTAINER_OF(arrays, struct export, arrays);
    pc_snapshot_rewind(export->snapshot);
    export->progress.done = 0;
    struct held_array held = {0};
    pc_query query;
    status_t status;
    for (const pc_value *value; (status = next_record(export, &query, &value)) == ST_OK;) {
        struct slice key = slice_of(query.key.data, query.key.size);
        if ((status = value_as_array(value, export->field, &held)) != ST_OK ||
            (status = visit(context, key, &held.array)) != ST_OK) {
            failure_set("key %s: %s%s", QUOTE(key), failure_text(),
                        status == ST_BAD_VALUE ? "; a .pack holds any value" : "");
            break;
        }
    }
    held_array_fini(&held);
    return status == ST_MISS ? ST_OK : status;
}

static status_t write_pack(struct export *export, const char *path) {
    struct pack_writer writer;
    status_t status = pack_writer_begin(&writer, path, export->dataset, NULL);
    pc_query query;
    for (const pc_value *value; status == ST_OK && (status = next_record(export, &query, &value)) == ST_OK;)
        status = pack_writer_add(&writer, query, value);
    return pack_writer_end(&writer, status == ST_MISS ? ST_OK : status);
}

static status_t export_to(struct export *export, const struct invocation *invocation, const char *path) {
    const struct format *format;
    TRY(format_to_write(option_value(invocation, "format"), path, &format));
    if (export->field && format_is_pack(format))
        return fail(ST_BAD_ARGUMENT, "a pack holds whole values, so --field does not apply");
    if (strcmp(path, "-") == 0 && format->write == folder_write)
        return fail(ST_BAD_ARGUMENT, "a folder cannot go to stdout; name one, or choose another --format");
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return fail(ST_BAD_ARGUMENT,
                    "stdout is a terminal; pipe or redirect it, or name a file in place of -");
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &export->dataset));
    TRY(pc_snapshot_new(export->dataset, &export->snapshot));
    uint64_t count = pc_snapshot_count(export->snapshot);
    progress_init(&export->progress, "exporting", count);
    TRY(format_is_pack(format) ? write_pack(export, path) : format->write(&export->arrays, path));
    console_say("exported %ju record%s to %s", (uintmax_t)count, plural(count), path);
    return ST_OK;
}

static status_t run(struct invocation *invocation) {
    struct export export = {.arrays = {each_array}, .field = option_value(invocation, "field")};
    status_t status = export_to(&export, invocation, invocation->arguments[1]);
    pc_snapshot_free(export.snapshot);
    pc_dataset_free(export.dataset);
    return status;
}

const struct command command_export = {
    .name = "export",
    .usage = "NAME PATH",
    .summary = "Write a dataset as a pack, a folder of .npy, safetensors or Kaldi",
    .example = "export lj/tokens tokens.pack",
    .min_arguments = 2,
    .max_arguments = 2,
    .options =
        (const struct option_spec[]){
            {"format", 0, "F", "pack, npy, safetensors or ark (default: by the suffix, else npy)"},
            {"field", 0, "NAME", "take this array out of each dict, or this index of each tuple"},
            {0}},
    .run = run,
};
