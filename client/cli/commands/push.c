#include <unistd.h>

#include "command.h"
#include "daemon_view.h"
#include "detached.h"
#include "identity.h"
#include "publisher.h"
#include "report/report.h"
#include "terminal/console.h"
#include "variants.h"

/* The worker that has started this process waits only for its first half. */
static status_t publish_in_background(pc_cache *cache, const char *address) {
    detached_close_inherited();
    if (daemon(1, 0) != 0)
        return fail_errno("cannot go into the background");
    pc_dataset *dataset;
    TRY(pc_dataset_new(cache, address, NULL, &dataset));
    pc_dataset_inspect(dataset);
    status_t status = publisher_drain(cache, dataset, true, NULL);
    pc_dataset_free(dataset);
    return status;
}

static status_t push_queued(const struct invocation *invocation) {
    json_t *variants;
    TRY(sharing_list_queued(invocation->cache, &variants));
    struct transfer total = {0};
    status_t status = ST_OK;
    for (size_t i = 0; i < json_array_size(variants) && status == ST_OK; i++) {
        const json_t *variant = json_array_get(variants, i);
        pc_dataset *dataset;
        pc_dataset_options options = {.size = sizeof options, .config = field_text(variant, "config")};
        if ((status = pc_dataset_new(invocation->cache, field_text(variant, "name"), &options, &dataset)) ==
            ST_OK)
            status = publisher_drain(invocation->cache, dataset, false, &total);
        pc_dataset_free(dataset);
    }
    json_decref(variants);
    if (status == ST_OK)
        report_transfer(NULL, "published", &total, option_given(invocation, "json"));
    return status;
}

/* A bare name means this node's one variant, whichever others the remote has. */
static status_t open_own(pc_cache *cache, const char *name, pc_dataset **dataset) {
    json_auto_t *entries = NULL;
    struct formatted address = text_format("%s", name);
    size_t count = 0;
    TRY(identity_check_name(slice_of_text(name)) == ST_OK
            ? variants_describe(cache, name, NULL, true, &entries)
            : ST_OK);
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
        report_transfer(dataset, "published", &publisher.push.transfer, option_given(invocation, "json"));
    publisher_fini(&publisher);
    return status;
}

static status_t run(struct invocation *invocation) {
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
    pc_dataset *dataset;
    TRY(open_own(invocation->cache, name, &dataset));
    status_t status = push_dataset(invocation, dataset);
    pc_dataset_free(dataset);
    return status;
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
    .run = run,
};
