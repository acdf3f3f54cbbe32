#include "dataset.h"

#include <stdlib.h>

#include "build_keys.h"
#include "build_list.h"
#include "build_names.h"
#include "canonical.h"
#include "direct.h"
#include "following.h"
#include "inventory.h"
#include "job.h"
#include "listing.h"
#include "locks.h"
#include "text.h"
#include "tolerance.h"

status_t dataset_blame(const pc_dataset *dataset, struct slice key, status_t status) {
    if (status == ST_OK)
        return status;
    failure_blame(FORMAT("dataset %s%s%s", QUOTE_TEXT(dataset->name), key.size ? ", key " : "",
                         key.size ? QUOTE(key) : ""));
    return status;
}

static status_t adopt_config(pc_dataset *dataset, struct slice config, bool read_only) {
    json_auto_t *tolerance = NULL;
    TRY(tolerance_read(config, &tolerance));
    TRY(tolerance_check(dataset->asked_tolerance, tolerance));
    char *copy = slice_duplicate(config);
    if (!copy)
        return fail_memory();
    process_lock();
    if (!dataset->attached) {
        identity_init(&dataset->identity, slice_of_text(dataset->name), config);
        dataset->config = copy;
        dataset->tolerance = json_incref(tolerance);
        dataset->read_only |= read_only;
        dataset->attached = true;
        copy = NULL;
    }
    process_unlock();
    free(copy);
    return ST_OK;
}

static status_t configure(pc_dataset *dataset, const char *json) {
    struct buffer config = {0};
    json_t *parsed;
    TRY(canonical_parse(slice_of_text(json), &parsed));
    status_t status = tolerance_add(&parsed, dataset->asked_tolerance);
    if (status == ST_OK)
        status = canonical_write(parsed, &config);
    json_decref(parsed);
    if (status == ST_OK)
        status = adopt_config(dataset, buffer_slice(&config), false);
    buffer_fini(&config);
    if (status == ST_OK &&
        strncmp(dataset->identity.fingerprint, dataset->prefix, strlen(dataset->prefix)) != 0)
        return fail(ST_BAD_ARGUMENT,
                    "the name asks for the variant @%s, but the config gives @%s; drop one of the two",
                    dataset->prefix, dataset->identity.fingerprint);
    return status;
}

pc_status pc_dataset_new(pc_cache *cache, const char *name, const pc_dataset_options *options,
                         pc_dataset **dataset) {
    *dataset = NULL;
    pc_dataset_options ours;
    TRY(options_copy(&ours, sizeof ours, options));
    if (!(ours.lease_timeout >= 0))
        return fail(ST_BAD_ARGUMENT, "lease_timeout must be a positive number of seconds");
    json_auto_t *tolerance = NULL;
    TRY(tolerance_of_options(ours.tolerance, ours.field_tolerances, &tolerance));
    struct slice bare;
    struct slice prefix;
    TRY(identity_split(slice_of_text(name), &bare, &prefix));
    pc_dataset *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->cache = cache;
    made->building_lock = -1;
    made->options = ours;
    made->options.config = made->options.field_tolerances = NULL;
    made->asked_tolerance = json_incref(tolerance);
    made->read_only = ours.read_only;
    made->direct_worth_asking = dataset_reads_directly(made);
    slice_copy((uint8_t *)made->name, bare);
    slice_copy((uint8_t *)made->prefix, prefix);
    made->is_shared = cache->hub && !ours.draft && !slice_starts_with(bare, slice_of_text(FILE_DIGESTS_NAME));
    hit_tally_init(&made->hits, cache, &made->identity);
    made->builds.is_pinned = prefix.size > 0;
    made->options.unchecked |= cache->ignores_builds;
    if (ours.draft || (cache->ignores_builds && !ours.tag) ||
        slice_starts_with(bare, slice_of_text(FILE_DIGESTS_NAME)))
        builds_ignore(made);
    if (ours.tag && !(made->options.tag = strdup(ours.tag))) {
        pc_dataset_free(made);
        return fail_memory();
    }
    const char *config = !ours.config && tolerance && !prefix.size ? NO_CONFIG : ours.config;
    status_t status = dataset_blame(made, NO_SLICE, config ? configure(made, config) : ST_OK);
    if (status == ST_OK)
        *dataset = made;
    else
        pc_dataset_free(made);
    return status;
}

void pc_dataset_free(pc_dataset *dataset) {
    if (!dataset)
        return;
    hit_tally_fini(&dataset->hits);
    channel_free(dataset->rebuild_channel);
    lock_release(dataset->building_lock);
    direct_release(dataset->direct);
    build_lists_free(dataset);
    upstream_free_all(&dataset->builds.upstreams);
    free(dataset->builds.project);
    free((void *)dataset->options.tag);
    json_decref(dataset->asked_tolerance);
    json_decref(dataset->tolerance);
    free(dataset->config);
    free(dataset);
}

static bool reads_records(uint64_t op) {
    return op == OP_GET || op == OP_KEYS || op == OP_OPEN || op == OP_SNAPSHOT;
}

static bool changes_records(uint64_t op) {
    return op == OP_FILL || op == OP_PUT || op == OP_DELETE || op == OP_UNMARK || op == OP_OUTDATE ||
           op == OP_REBASE;
}

static bool concerns_base(uint64_t op) {
    return reads_records(op) || changes_records(op) || op == OP_ACQUIRE || op == OP_MARKS;
}

void dataset_address(const pc_dataset *dataset, struct message *request) {
    request->generation = dataset->options.draft;
    request->inspect = dataset->hits.inspects;
    request->name = slice_of_text(dataset->name);
    request->fingerprint = slice_of_text(dataset->attached ? dataset->identity.fingerprint : dataset->prefix);
    const struct link *link = dataset->link;
    request->has_remote =
        request->op == OP_UNMARK || ((link || dataset->has_fixed_base) && concerns_base(request->op));
    if (request->has_remote) {
        struct base expected = link ? link_expected(link) : dataset->fixed_base;
        request->base = expected.version;
        request->seen = expected.seen;
    }
}

static status_t call_daemon(pc_dataset *dataset, struct call *call) {
    dataset_address(dataset, &call->request);
    /* A write waits only so long for a copy of its records to end, so that the daemon is not silent. */
    bool is_write = call->request.op == OP_COMPRESS || changes_records(call->request.op);
    status_t status;
    do
        status = cache_call(dataset->cache, call);
    while (status == ST_BUSY && is_write);
    return status;
}

status_t dataset_call(pc_dataset *dataset, struct call *call) {
    enum { REALIGNMENTS = 3 };
    struct link *link = dataset->link;
    call->effort = dataset->is_hurried ? EFFORT_OPTIONAL : call->effort;
    if (dataset->is_shared && dataset->attached && concerns_base(call->request.op))
        TRY(link_meet(dataset, call->effort, &link));
    if (link && link->is_final && call->request.op == OP_PUT)
        return link_explain(link);
    status_t status = call_daemon(dataset, call);
    for (int round = 0; status == ST_STALE; round++) {
        status = round < REALIGNMENTS ? link_realign(dataset, call) : link_explain(link);
        if (status == ST_OK)
            status = call_daemon(dataset, call);
        else if (status == ST_BUSY && reads_records(call->request.op))
            return ST_NO_DATASET;
    }
    return status;
}

status_t dataset_call_to_store(pc_dataset *dataset, struct call *call) {
    /* A config can be long, and a batch is too large to send twice for want of it. */
    struct slice config = slice_of_text(dataset->config);
    call->request.shared = dataset->options.shared;
    call->request.config = call->request.attachment.size > config.size ? config : NO_SLICE;
    status_t status = dataset_call(dataset, call);
    if (status != ST_NO_DATASET || call->request.config.size)
        return status;
    call->request.config = config;
    return dataset_call(dataset, call);
}

status_t dataset_attach(pc_dataset *dataset, enum effort effort) {
    if (dataset->attached)
        return ST_OK;
    struct call call = {.request.op = OP_OPEN, .effort = effort};
    struct buffer config = {0};
    status_t status = dataset_call(dataset, &call);
    buffer_append(&config, call_reply(&call)->config.data, call_reply(&call)->config.size);
    answer_fini(&call.answer);
    if (dataset->is_shared && (status == ST_OK || status == ST_NO_DATASET))
        status = listing_choose(dataset, call.effort, &config);
    if (status == ST_AMBIGUOUS && !dataset->prefix[0]) {
        struct failure ambiguous;
        failure_save(&ambiguous, status);
        status = names_choose(dataset, call.effort, &config);
        status = status == ST_AMBIGUOUS ? failure_restore(&ambiguous) : status;
    }
    if (status == ST_OK)
        status = buffer_status(&config);
    if (status == ST_OK)
        status = adopt_config(dataset, buffer_slice(&config),
                              !dataset->prefix[0] && !slice_is(buffer_slice(&config), NO_CONFIG));
    if (status == ST_OK && dataset->builds.project && !dataset->prefix[0])
        job_note_choice(dataset, "", dataset->identity.fingerprint);
    buffer_fini(&config);
    return status;
}

status_t dataset_attach_to_store(pc_dataset *dataset, enum effort effort) {
    status_t status = dataset_attach(dataset, effort);
    if (status == ST_NO_DATASET && !dataset->prefix[0])
        status = adopt_config(dataset, slice_of_text(NO_CONFIG), false);
    if (status == ST_OK && dataset->read_only)
        return fail(ST_AMBIGUOUS,
                    "it has a config, and these values may come from another; to store, give the config or "
                    "the name %s",
                    QUOTE_TEXT(FORMAT("%s@%.*s", dataset->name, SHORT_FINGERPRINT_LENGTH,
                                      dataset->identity.fingerprint)));
    return status;
}

void pc_dataset_inspect(pc_dataset *dataset) {
    dataset->hits.inspects = true;
}

void pc_dataset_hurry(pc_dataset *dataset) {
    dataset->is_hurried = true;
}

pc_status pc_dataset_attach(pc_dataset *dataset) {
    struct link *link;
    status_t status = dataset_attach(dataset, EFFORT_OPTIONAL);
    return dataset_blame(dataset, NO_SLICE,
                         status == ST_OK && dataset->is_shared ? link_meet(dataset, EFFORT_OPTIONAL, &link)
                                                               : status);
}

const char *pc_dataset_name(const pc_dataset *dataset) {
    return dataset->name;
}

const char *pc_dataset_fingerprint(const pc_dataset *dataset) {
    return dataset->attached ? dataset->identity.fingerprint : NULL;
}

const char *pc_dataset_config(const pc_dataset *dataset) {
    return dataset->attached ? dataset->config : NULL;
}

const json_t *tolerance_of(const pc_dataset *dataset) {
    return dataset->attached ? dataset->tolerance : NULL;
}

double pc_dataset_tolerance(const pc_dataset *dataset) {
    return tolerance_largest(tolerance_of(dataset));
}

bool pc_dataset_read_only(const pc_dataset *dataset) {
    return dataset->attached ? dataset->read_only : dataset->options.read_only;
}

/* A dataset that does not exist has no records to count or to drop. */
static status_t call_if_exists(pc_dataset *dataset, enum operation operation, uint64_t *count) {
    struct call call = {.request.op = operation};
    status_t status = dataset_attach(dataset, EFFORT_PERSIST);
    if (status == ST_OK)
        status = dataset_call(dataset, &call);
    *count = call_reply(&call)->count;
    answer_fini(&call.answer);
    return status == ST_NO_DATASET ? ST_OK : status;
}

status_t dataset_count_stored(pc_dataset *dataset, uint64_t *records) {
    struct edition *edition = NULL;
    *records = 0;
    status_t status = dataset->is_shared ? dataset_attach(dataset, EFFORT_PERSIST) : ST_OK;
    if (status == ST_OK)
        status = link_newest(dataset, &edition);
    if (status == ST_OK && !edition)
        return call_if_exists(dataset, OP_OPEN, records);
    if (edition)
        status = inventory_count(dataset, edition, records);
    edition_release(edition);
    return status == ST_NO_DATASET ? ST_OK : status;
}

pc_status pc_dataset_count(pc_dataset *dataset, uint64_t *records) {
    *records = 0;
    status_t status = build_keys_count(dataset, records);
    return dataset_blame(dataset, NO_SLICE,
                         status == ST_UNSUPPORTED ? dataset_count_stored(dataset, records) : status);
}

pc_status pc_dataset_flush(pc_dataset *dataset) {
    uint64_t dropped;
    if (dataset->options.draft)
        return dataset_blame(dataset, NO_SLICE,
                             fail(ST_BAD_ARGUMENT, "a draft cannot be flushed; end its rebuild instead"));
    TRY(dataset_blame(dataset, NO_SLICE, call_if_exists(dataset, OP_FLUSH, &dropped)));
    if (dataset->options.tag)
        builds_ignore(dataset);
    dataset->builds.tagged = NULL;
    dataset->builds.list = NULL;
    inventory_warn_of_flush(dataset);
    if (dataset->is_shared && dataset->attached)
        listing_drop_copies(dataset->cache, FORMAT("%s@%s", dataset->name, dataset->identity.fingerprint));
    return ST_OK;
}
