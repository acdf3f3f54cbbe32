#include "refresh.h"

#include "background.h"
#include "base_calls.h"
#include "catch_up.h"
#include "commit_log.h"
#include "daemon_calls.h"
#include "text.h"

enum { FREE_LOOKS = 8, READ_LOOK_MS = 1000, COMPUTE_LOOK_MS = 5000, UNASKED_LOOK_MS = 30000 };

/* A `version` of 0 is the log's first. */
static status_t go_back_to_version(const struct remote *remote, uint64_t version,
                                   struct remote_snapshot **snapshot) {
    TRY(log_go_back(remote, version, snapshot));
    return !version || (*snapshot)->commit.version == version
               ? ST_OK
               : fail(ST_CORRUPT, "the dataset was deleted there, log and all; open the cache again");
}

static status_t check_not_vanished(const struct remote *remote, const struct remote_snapshot *newest) {
    SCOPED_SNAPSHOT *seen = NULL;
    if (newest->commit.number || log_recall(remote, &seen) != ST_OK)
        return ST_OK;
    return fail(
        ST_UNAVAILABLE,
        "it has lost a dataset that this node has seen there, and may not be mounted; if it was deleted on "
        "purpose, `phonocache push NAME` publishes this node's records again, and `flush NAME` forgets it");
}

static status_t align(struct tracker *tracker, const struct remote *remote, struct remote_snapshot *snapshot,
                      bool creates) {
    struct base expected;
    TRY(catch_up(tracker, remote, snapshot, creates, &expected));
    tracker_expect(tracker, expected);
    return ST_OK;
}

/* `known` may be NULL. If it is from before the first commit, this job's records have gone into the first
 * version. */
static status_t move_to(struct tracker *tracker, const struct remote *remote,
                        const struct remote_snapshot *known, struct remote_snapshot **snapshot, bool renews) {
    const struct commit *newest = &(*snapshot)->commit;
    TRY(remote_blame(&remote->store, check_not_vanished(remote, *snapshot)));
    bool is_replaced =
        !renews && (tracker->version ? tracker->version != newest->version : known && newest->first > 1);
    if (is_replaced) {
        TRY(remote_blame(&remote->store, go_back_to_version(remote, tracker->version, snapshot)));
        cache_log(
            tracker->cache,
            "dataset %s was rebuilt or flushed in the remote; this job keeps the version that it began with",
            QUOTE_TEXT(remote->identity.name));
    }
    bool has_moved = !known || !snapshot_has_same_places(known, *snapshot);
    TRY(renews || has_moved ? align(tracker, remote, *snapshot, false) : ST_OK);
    if (!is_replaced)
        log_remember(remote, *snapshot);
    /* The first segment changes when `gc` has joined shards. */
    if (!is_replaced &&
        (has_moved || known->commit.segments->object.tag != (*snapshot)->commit.segments->object.tag))
        shard_list_drop_others(remote, *snapshot);
    if (!(*snapshot)->commit.number)
        remote_client_tell_if_absent(tracker->cache, &remote->store);
    tracker_install(tracker, snapshot_retain(*snapshot), renews);
    tracker->is_final = is_replaced;
    return ST_OK;
}

status_t tracker_refresh(struct tracker *tracker, enum effort effort, bool renews) {
    if (tracker->is_final && !renews)
        return ST_OK;
    struct remote remote = tracker_remote(tracker, effort);
    SCOPED_SNAPSHOT *known = tracker_snapshot(tracker);
    SCOPED_SNAPSHOT *newest = NULL;
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    TRY(remote_blame(&remote.store, log_read_newest(&remote, renews ? NULL : known, &newest)));
    if (newest != known)
        TRY(move_to(tracker, &remote, known, &newest, renews));
    tracker->looked_ns = began_ns;
    return ST_OK;
}

bool tracker_may_look(struct tracker *tracker, enum effort effort) {
    _Atomic uint64_t *due_ms = &tracker->looks_due_ms[effort != EFFORT_PERSIST];
    uint64_t every_ms = effort == EFFORT_PERSIST ? READ_LOOK_MS : COMPUTE_LOOK_MS;
    uint64_t now = clock_coarse_ms();
    uint64_t due = larger(*due_ms, now);
    if (due - now > FREE_LOOKS * every_ms)
        return false;
    *due_ms = due + every_ms;
    return true;
}

/* Another user may have brought the daemon to a later version. */
static void recall(struct tracker *tracker) {
    struct remote_snapshot *snapshot;
    json_auto_t *entry = NULL;
    if (log_recall(&tracker->remote, &snapshot) != ST_OK)
        return;
    uint64_t version = tracker->version;
    if (!version && variant_local_entry(tracker->cache, &tracker->remote.identity, &entry) == ST_OK &&
        field_number(entry, "seen") > snapshot->commit.number)
        version = field_number(entry, "base");
    if (version && version != snapshot->commit.version) {
        snapshot_release(snapshot);
        return;
    }
    tracker_expect(tracker, base_of_commit(&snapshot->commit));
    tracker_install(tracker, snapshot, false);
}

static void note_look(struct tracker *tracker) {
    tracker->process = process_id();
    tracker->look_due_ms = clock_coarse_ms() + UNASKED_LOOK_MS;
}

static status_t look_unasked(struct tracker *tracker) {
    note_look(tracker);
    status_t status = tracker_refresh(tracker, EFFORT_OPTIONAL, false);
    TRY(remote_client_tolerate(tracker->cache, status));
    if (tracker->has_tried_remote)
        return ST_OK;
    if (status != ST_OK)
        recall(tracker);
    tracker->has_tried_remote = true;
    if (tracker->has_found_results)
        background_wake(tracker);
    return ST_OK;
}

status_t tracker_open(pc_dataset *dataset, enum effort effort, struct tracker **tracker) {
    TRY((*tracker = dataset->tracker) ? ST_OK : tracker_of(dataset, effort, tracker));
    TRY(!(*tracker)->has_tried_remote || tracker_is_due(*tracker) ? look_unasked(*tracker) : ST_OK);
    if (!dataset->tracker)
        dataset->tracker = *tracker;
    return ST_OK;
}

status_t sharing_look(pc_dataset *dataset) {
    return dataset->is_shared && dataset->tracker ? look_unasked(dataset->tracker) : ST_OK;
}

/* A look that began after this is fresh enough for tracker_newest(); 0 if none is. */
static _Thread_local uint64_t fresh_since_ns;

bool sharing_look_once(bool once) {
    bool was = fresh_since_ns;
    fresh_since_ns = once ? clock_ns(CLOCK_MONOTONIC) : 0;
    return was;
}

status_t tracker_newest(pc_dataset *dataset, struct remote_snapshot **snapshot) {
    *snapshot = NULL;
    if (!dataset->is_shared)
        return ST_OK;
    uint64_t since_ns = fresh_since_ns ? fresh_since_ns : clock_ns(CLOCK_MONOTONIC);
    struct tracker *tracker;
    TRY(tracker_open(dataset, dataset_effort(dataset, EFFORT_PERSIST), &tracker));
    SCOPED_SNAPSHOT *known = tracker_snapshot(tracker);
    bool is_optional = dataset->is_hurried || known;
    if (tracker->looked_ns < since_ns) {
        status_t status = tracker_refresh(tracker, is_optional ? EFFORT_OPTIONAL : EFFORT_PERSIST, false);
        TRY(is_optional ? remote_client_tolerate(dataset->cache, status) : status);
    }
    *snapshot = dataset_snapshot(dataset);
    return ST_OK;
}

static status_t renew(pc_dataset *dataset) {
    struct tracker *tracker;
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(tracker_of(dataset, EFFORT_PERSIST, &tracker));
    TRY(tracker_refresh(tracker, EFFORT_PERSIST, true));
    note_look(tracker);
    tracker->has_tried_remote = true;
    dataset->tracker = tracker;
    return ST_OK;
}

status_t sharing_renew(pc_dataset *dataset) {
    return dataset->is_shared ? dataset_blame(dataset, NO_SLICE, renew(dataset)) : ST_OK;
}

/* ---- Calls on a handle ---- */

/* For a request that the daemon has refused, as its records lie on another base than was expected. ST_OK if
 * it is worth sending again. */
static status_t realign(pc_dataset *dataset, const struct call *call) {
    struct tracker *tracker = dataset->tracker;
    if (!tracker || tracker->is_final ||
        (call->request.op != OP_PUT && clock_coarse_ms() < tracker->refused_until_ms))
        return tracker_explain(tracker);
    TRY(remote_client_tolerate(tracker->cache, tracker_refresh(tracker, EFFORT_OPTIONAL, false)));
    struct remote remote = tracker_remote(tracker, call->effort);
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    tracker->creates_shared = call->request.shared;
    status_t status = tracker->is_final || (tracker->version && !snapshot)
                          ? tracker_explain(tracker)
                          : align(tracker, &remote, snapshot, call->request.config.size > 0);
    if (status == ST_OK && tracker->has_conflict)
        status = tracker_explain(tracker);
    tracker->refused_until_ms = status == ST_BUSY ? clock_coarse_ms() + READ_LOOK_MS : 0;
    return status;
}

status_t dataset_call(pc_dataset *dataset, struct call *call) {
    enum { REALIGNMENTS = 3 };
    struct tracker *tracker = dataset->tracker;
    call->effort = dataset_effort(dataset, call->effort);
    if (dataset->is_shared && dataset->attached && request_concerns_base(&call->request))
        TRY(tracker_open(dataset, call->effort, &tracker));
    if (tracker && tracker->is_final && call->request.op == OP_PUT)
        return tracker_explain(tracker);
    status_t status = dataset_send(dataset, call);
    for (int round = 0; status == ST_STALE; round++) {
        status = round < REALIGNMENTS ? realign(dataset, call) : tracker_explain(tracker);
        if (status != ST_OK)
            return status == ST_BUSY && request_reads_records(&call->request) ? ST_NO_DATASET : status;
        status = dataset_send(dataset, call);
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

status_t dataset_open(pc_dataset *dataset, enum effort effort) {
    TRY(dataset_attach(dataset, effort));
    return dataset->is_shared ? tracker_open(dataset, effort, &(struct tracker *){0}) : ST_OK;
}

pc_status pc_dataset_attach(pc_dataset *dataset) {
    return dataset_blame(dataset, NO_SLICE, dataset_open(dataset, EFFORT_OPTIONAL));
}
