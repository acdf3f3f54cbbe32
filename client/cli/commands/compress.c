#include <inttypes.h>

#include "bounds.h"
#include "command.h"
#include "daemon_view.h"
#include "terminal/console.h"
#include "text.h"

static void show(void *context, uint64_t records) {
    struct progress *progress = context;
    progress->done = records;
    progress_show(progress);
}

static void report(const json_t *before, const json_t *after, uint64_t compressed, bool as_json) {
    uint64_t had = field_number(before, "file_bytes");
    uint64_t has = field_number(after, "file_bytes");
    uint64_t records = field_number(after, "records");
    if (as_json)
        console_print_json(json_pack("{s:s, s:s, s:I, s:I, s:I, s:I}", "name", field_text(before, "name"),
                                     "fingerprint", field_text(before, "fingerprint"), "records",
                                     (json_int_t)records, "compressed", (json_int_t)compressed,
                                     "file_bytes_before", (json_int_t)had, "file_bytes", (json_int_t)has));
    else
        console_print_line(FORMAT(
            "%s: %" PRIu64 " of %" PRIu64 " record%s compressed; its file took %s, and takes %s",
            view_address(before).text, compressed, records, plural(records), SIZE_TEXT(had), SIZE_TEXT(has)));
    if (has > field_number(after, "bytes") / 8 * 9 + MIB)
        console_say(
            "the file could not be compacted now, so the room that was freed serves only this dataset; "
            "the daemon's log says why");
}

static status_t compress(const struct invocation *invocation, pc_dataset *dataset, const json_t *before) {
    struct progress progress =
        progress_begin(&terminal_reporter, "compressing", field_number(before, "records"));
    uint64_t compressed;
    json_t *after;
    TRY(pc_dataset_compress(dataset, show, &progress, &compressed));
    TRY(view_entry(invocation->cache, dataset, &after));
    if (!after)
        return fail(ST_NO_DATASET, "%s was flushed meanwhile", view_address(before).text);
    report(before, after, compressed, option_given(invocation, "json"));
    json_decref(after);
    return ST_OK;
}

static status_t run(struct invocation *invocation) {
    pc_dataset *dataset;
    json_t *before = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    status_t status = view_local_entry(invocation->cache, dataset, &before);
    if (status == ST_OK)
        status = compress(invocation, dataset, before);
    json_decref(before);
    pc_dataset_free(dataset);
    return status;
}

const struct command command_compress = {
    .name = "compress",
    .usage = "NAME",
    .summary = "Make a dataset smaller without loss, while it is in use",
    .example = "compress whisper/features",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .run = run,
};
