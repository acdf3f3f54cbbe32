/* `push`, `pull` and `gc`. */
#include <inttypes.h>
#include <unistd.h>

#include "command.h"
#include "daemon_view.h"
#include "detached.h"
#include "identity.h"
#include "publisher.h"
#include "sharing.h"
#include "tally.h"
#include "terminal/console.h"
#include "text.h"
#include "variants.h"

/* `dataset` may be NULL. */
static void print_transfer(const pc_dataset *dataset, const char *verb, const struct transfer *transfer,
                           bool as_json) {
    const char *name = dataset ? pc_dataset_name(dataset) : NULL;
    const char *fingerprint = dataset ? pc_dataset_fingerprint(dataset) : NULL;
    if (as_json) {
        console_print_json(json_pack("{s:s*, s:s*, s:I, s:I, s:I}", "name", name, "fingerprint", fingerprint,
                                     "records", (json_int_t)transfer->records, "bytes",
                                     (json_int_t)transfer->bytes, "unchanged", (json_int_t)transfer->kept));
        return;
    }
    console_print_line(
        FORMAT("%s%s %s%s", dataset ? FORMAT("%s@%.*s: ", name, SHORT_FINGERPRINT_LENGTH, fingerprint) : "",
               verb, tally_sized_amount(transfer->records, "record", transfer->bytes).text,
               transfer->kept ? FORMAT("; %s needed no transfer", tally_amount(transfer->kept, "record").text)
                              : ""));
}

/* The worker that has started this process waits only for its first half. */
static status_t publish_in_background(pc_cache *cache, const char *address) {
    detached_close_inherited();
    if (daemon(1, 0) != 0)
        return fail_errno("cannot go into the background");
    SCOPED_DATASET *dataset = NULL;
    TRY(pc_dataset_new(cache, address, NULL, &dataset));
    pc_dataset_inspect(dataset);
    return publisher_drain(cache, dataset, true, NULL);
}

static status_t push_queued(const struct invocation *invocation) {
    json_t *listed;
    TRY(sharing_list_queued(invocation->cache, &listed));
    json_auto_t *variants = listed;
    struct transfer total = {0};
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        SCOPED_DATASET *dataset = NULL;
        pc_dataset_options options = {.size = sizeof options, .config = field_text(variant, "config")};
        TRY(pc_dataset_new(invocation->cache, field_text(variant, "name"), &options, &dataset));
        TRY(publisher_drain(invocation->cache, dataset, false, &total));
    }
    print_transfer(NULL, "published", &total, option_given(invocation, "json"));
    return ST_OK;
}

/* A bare name means this node's one variant, whichever others the remote has. */
static status_t open_own(pc_cache *cache, const char *name, pc_dataset **dataset) {
    json_auto_t *entries = NULL;
    struct formatted address = text_format("%s", name);
    size_t count = 0;
    if (identity_check_name(slice_of_text(name)) == ST_OK)
        TRY(variants_describe(cache, name, NULL, true, &entries));
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!json_is_true(json_object_get(json_array_get(entries, i), "is_hidden")))
            address = count++ ? text_format("%s", name) : view_address(json_array_get(entries, i));
    return view_dataset(cache, address.text, dataset);
}

static status_t push_dataset(const struct invocation *invocation, pc_dataset *dataset) {
    struct publisher publisher;
    status_t status = publisher_init(&publisher, invocation->cache, dataset, NULL, &terminal_reporter);
    publisher.push.replaces = option_given(invocation, "replace");
    publisher.push.prunes = option_given(invocation, "prune");
    publisher.push.corrects = option_given(invocation, "overwrite");
    if (status == ST_OK)
        status = sharing_push(dataset, &publisher.push);
    if (status == ST_OK || publisher.push.transfer.records)
        print_transfer(dataset, "published", &publisher.push.transfer, option_given(invocation, "json"));
    publisher_fini(&publisher);
    return status;
}

static status_t run_push(struct invocation *invocation) {
    TRY(command_check_remote(invocation));
    const char *name = argument_or_null(invocation, 0);
    if (!name && (option_given(invocation, "replace") || option_given(invocation, "overwrite") ||
                  option_given(invocation, "background")))
        return fail(ST_BAD_ARGUMENT, "--replace, --overwrite and --background need a dataset's name");
    if (option_given(invocation, "prune") && !option_given(invocation, "replace"))
        return fail(ST_BAD_ARGUMENT, "--prune goes with --replace");
    if (!name)
        return push_queued(invocation);
    if (option_given(invocation, "background"))
        return publish_in_background(invocation->cache, name);
    SCOPED_DATASET *dataset = NULL;
    TRY(open_own(invocation->cache, name, &dataset));
    return push_dataset(invocation, dataset);
}

const struct command command_push = {
    .name = "push",
    .usage = "[NAME] [--overwrite | --replace [--prune]]",
    .summary = "Publish what the remote lacks; without a name, the results that wait here",
    .example = "push lj/tokens --remote s3://team/cache",
    .max_arguments = 1,
    .options =
        (const struct option_spec[]){
            {"overwrite", 0, NULL, "also publish the values that differ from the remote's"},
            {"replace", 0, NULL, "make this node's own records the remote's only ones, in one step"},
            {"prune", 0, NULL, "with --replace: even if that drops keys which only the remote has"},
            {"background", 0, NULL, "as workers start it: publish their results until no more come"},
            JSON_OPTION,
            {0}},
    .run = run_push,
};

static status_t run_pull(struct invocation *invocation) {
    TRY(command_check_remote(invocation));
    SCOPED_DATASET *dataset = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    struct progress progress;
    struct transfer transfer = publisher_transfer(&progress, &terminal_reporter, "fetching");
    TRY(sharing_pull(dataset, &transfer));
    print_transfer(dataset, "fetched", &transfer, option_given(invocation, "json"));
    return ST_OK;
}

const struct command command_pull = {
    .name = "pull",
    .usage = "NAME",
    .summary = "Fetch and check all of a dataset's records from the remote",
    .example = "pull lj/mels",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .run = run_pull,
};

static status_t run_gc(struct invocation *invocation) {
    TRY(command_check_remote(invocation));
    const char *age = option_given(invocation, "older-than") ? option_value(invocation, "older-than") : "7d";
    double seconds;
    if (!text_parse_duration(age, &seconds))
        return fail(ST_BAD_ARGUMENT, "--older-than takes an age such as 12h, 30d or 4w, not %s",
                    QUOTE_TEXT(age));
    bool is_dry = option_given(invocation, "dry-run");
    struct sweep_counts counts;
    TRY(sharing_collect(invocation->cache, seconds, is_dry, &counts));
    if (option_given(invocation, "json"))
        console_print_json(json_pack("{s:I, s:I, s:I}", "objects", (json_int_t)counts.objects, "bytes",
                                     (json_int_t)counts.bytes, "joined_shards",
                                     (json_int_t)counts.joined_shards));
    else
        console_print_line(FORMAT("%s %s%s", is_dry ? "would delete" : "deleted",
                                  tally_sized_amount(counts.objects, "object", counts.bytes).text,
                                  counts.joined_shards
                                      ? FORMAT(", and repacked %" PRIu64 " small shard%s",
                                               counts.joined_shards, plural(counts.joined_shards))
                                      : ""));
    return ST_OK;
}

const struct command command_gc = {
    .name = "gc",
    .usage = "[--older-than AGE] [--dry-run]",
    .summary = "Delete from the remote what no job needs any more, and join small shards",
    .example = "gc --dry-run",
    .options =
        (const struct option_spec[]){
            {"older-than", 0, "AGE", "longer than any job or upload runs (default 7d)"},
            {"dry-run", 0, NULL, "count what would be deleted, and change nothing"},
            JSON_OPTION,
            {0}},
    .run = run_gc,
};
