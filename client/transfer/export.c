#include "export.h"

#include <unistd.h>

#include "daemon_view.h"
#include "detect.h"
#include "pack.h"
#include "pack_builds.h"
#include "publisher.h"
#include "value_array.h"

struct export {
    struct arrays arrays;
    pc_dataset *dataset;
    pc_snapshot *snapshot;
    const struct export_options *options;
    struct progress progress;
};

static void count_record(struct export *export) {
    export->progress.done++;
    progress_show(&export->progress);
}

static status_t each_array(struct arrays *arrays,
                           status_t (*visit)(void *context, struct slice key, const pc_array *array),
                           void *context) {
    struct export *export = CONTAINER_OF(arrays, struct export, arrays);
    pc_snapshot_rewind(export->snapshot);
    export->progress.done = 0;
    SCOPED(held_array_fini) struct held_array held = {0};
    pc_query query;
    status_t status;
    for (const pc_value *value; (status = pc_snapshot_next(export->snapshot, &query, &value)) == ST_OK;) {
        struct slice key = slice_of(query.key.data, query.key.size);
        count_record(export);
        if ((status = value_as_array(value, export->options->field, &held)) != ST_OK ||
            (status = visit(context, key, &held.array)) != ST_OK)
            return fail(status, "key %s: %s%s", QUOTE(key), failure_text(),
                        status == ST_BAD_VALUE ? "; a .pack holds any value" : "");
    }
    return status == ST_MISS ? ST_OK : status;
}

static status_t fill_pack(struct export *export, struct pack_writer *writer, const json_t *evidence) {
    TRY(pack_writer_begin(writer, export->options->path, pc_dataset_name(export->dataset),
                          pc_dataset_config(export->dataset), evidence, NULL,
                          !export->options->uncompressed));
    TRY(pack_add_pieces(writer, export->dataset, evidence));
    status_t status;
    for (pc_bytes entry; (status = pc_snapshot_next_entry(export->snapshot, &entry)) == ST_OK;) {
        count_record(export);
        TRY(pack_writer_add(writer, slice_of(entry.data, entry.size)));
    }
    return status == ST_MISS ? ST_OK : status;
}

static status_t write_pack(struct export *export, pc_cache *cache) {
    json_auto_t *evidence = NULL;
    TRY(publisher_own_evidence(cache, export->dataset, &evidence));
    struct pack_writer writer;
    return pack_writer_end(&writer, fill_pack(export, &writer, evidence));
}

static status_t export_to(struct export *export, pc_cache *cache) {
    const struct export_options *options = export->options;
    const char *path = options->path;
    const struct format *format;
    TRY(format_to_write(options->format, path, &format));
    if (export->options->field && format_is_pack(format))
        return fail(ST_BAD_ARGUMENT, "a pack holds whole values, so --field does not apply");
    if (strcmp(path, "-") == 0 && format->write == folder_write)
        return fail(ST_BAD_ARGUMENT, "a folder cannot go to stdout; name one, or choose another --format");
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return fail(ST_BAD_ARGUMENT,
                    "stdout is a terminal; pipe or redirect it, or name a file in place of -");
    TRY(view_dataset(cache, options->name, &export->dataset));
    TRY(pc_snapshot_new(export->dataset, &export->snapshot));
    uint64_t count = pc_snapshot_count(export->snapshot);
    export->progress = progress_begin(options->reporter, "exporting", count);
    TRY(format_is_pack(format) ? write_pack(export, cache) : format->write(&export->arrays, path));
    if (!options->format && format_is_foreign(path))
        reporter_say(options->reporter,
                     "warning: %s is a folder of .npy files, whatever its name says; for a single file, end "
                     "the name in .pack, .safetensors or .ark",
                     QUOTE_TEXT(path));
    reporter_say(options->reporter, "exported %ju record%s to %s", (uintmax_t)count, plural(count), path);
    return ST_OK;
}

status_t export_dataset(pc_cache *cache, const struct export_options *options) {
    struct export export = {.arrays = {each_array}, .options = options};
    status_t status = export_to(&export, cache);
    pc_snapshot_free(export.snapshot);
    pc_dataset_free(export.dataset);
    return status;
}
