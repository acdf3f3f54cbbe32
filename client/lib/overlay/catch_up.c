#include "catch_up.h"

#include "base_calls.h"
#include "commit_log.h"
#include "daemon_calls.h"
#include "fetch.h"
#include "mirror.h"
#include "text.h"
#include "upgrade.h"

enum { TURN_SECONDS = 10, ATTEMPTS = 4 };

struct catching {
    struct tracker *tracker;
    const struct remote *remote;
    struct remote_snapshot *snapshot;
    pc_dataset *local;
    bool is_refused; /* by the daemon, and not by the remote */
    size_t spared;
    struct quoted first_spared;
};

static status_t note_refusal(struct catching *catching, status_t status) {
    catching->is_refused = status == ST_DENIED;
    return status;
}

/* A record that is the remote's newest stays, as after this node has replaced it there. */
static status_t outdate(struct catching *catching, const pc_query *queries, const uint64_t *checksums,
                        size_t count) {
    struct found found[KEYS_AT_ONCE];
    struct slice keys[KEYS_AT_ONCE];
    uint64_t newest[KEYS_AT_ONCE];
    TRY(remote_blame(
        &catching->remote->store,
        tracker_find(catching->tracker, catching->remote, catching->snapshot, queries, count, found, NULL)));
    size_t old = 0;
    for (size_t i = 0; i < count; i++) {
        keys[old] = slice_of_bytes(queries[i].key);
        newest[old] = found[i].at.size ? found[i].at.checksum : 0;
        old += !newest[old] || newest[old] != checksums[i];
    }
    SCOPED_CALL call = {.request = {.op = OP_OUTDATE,
                                    .keys = {keys, old},
                                    .replaces = slice_of(newest, old * sizeof *newest)}};
    TRY(old ? note_refusal(catching, base_call(catching->local, &call)) : ST_OK);
    struct slice outcomes = call_reply(&call)->outcomes;
    for (size_t i = 0; i < smaller(old, outcomes.size); i++)
        if (outcomes.data[i] == OUTCOME_BUSY && !catching->spared++)
            catching->first_spared = text_quote(keys[i]);
    return ST_OK;
}

/* A record from another source than the outdated one is no copy of that. */
static status_t outdate_some(struct catching *catching, struct slice *rest) {
    struct outdated olds[KEYS_AT_ONCE];
    pc_query queries[KEYS_AT_ONCE];
    uint64_t checksums[KEYS_AT_ONCE];
    size_t count = 0;
    for (; count < KEYS_AT_ONCE && rest->size; count++) {
        if (!outdated_next(rest, &olds[count]))
            return fail(ST_CORRUPT, "a list of outdated records is malformed");
        queries[count] = (pc_query){.key = bytes_of_slice(olds[count].key)};
    }
    SCOPED_CHUNK chunk = {0};
    status_t status =
        fetch_from_daemon(chunk_prepare(&chunk, catching->local, queries, count, PART_HEAD), base_call);
    if (status != ST_OK)
        return status == ST_NO_DATASET ? ST_OK : dataset_blame(catching->local, NO_SLICE, status);
    size_t copies = 0;
    for (size_t i = 0; i < count; i++) {
        const struct record *head = chunk_head(&chunk, i);
        if (head && locator_source(head->source) == olds[i].source) {
            queries[copies] = queries[i];
            checksums[copies++] = head->checksum;
        }
    }
    return copies ? outdate(catching, queries, checksums, copies) : ST_OK;
}

static status_t outdate_listed(void *context, const struct commit *commit) {
    struct catching *catching = context;
    SCOPED_MAPPING list = NO_SLICE;
    TRY(remote_blame(&catching->remote->store, mirror_map(catching->remote, commit->outdated, 0, &list)));
    for (struct slice rest = list; rest.size;)
        TRY(outdate_some(catching, &rest));
    return ST_OK;
}

/* Someone who may not store can still read records of which none is outdated. */
static status_t advance(struct catching *catching, const json_t *entry, struct base *expected) {
    const struct commit *commit = &catching->snapshot->commit;
    struct base own = base_of_entry(entry);
    status_t status =
        field_number(entry, "records")
            ? log_visit_changes(catching->remote, commit, own.version == commit->version ? own.seen : 0,
                                outdate_listed, catching)
            : ST_OK;
    if (catching->spared)
        cache_log(catching->tracker->cache,
                  "dataset %s: the remote has replaced or dropped %zu key%s, such as %s, whose values here "
                  "were put and not pushed, so they stay; to read the remote's, `phonocache flush` them",
                  QUOTE_TEXT(catching->local->name), catching->spared, plural(catching->spared),
                  catching->first_spared.text);
    TRY(status);
    status = base_move(catching->local, *expected, (struct message){0});
    if (status != ST_DENIED && status != ST_FULL)
        return status;
    *expected = own;
    return ST_OK;
}

static status_t change_version(struct catching *catching, const json_t *entry) {
    const struct commit *commit = &catching->snapshot->commit;
    TRY(note_refusal(catching, base_move(catching->local, base_of_commit(commit),
                                         (struct message){.discard = true, .forget = !commit->records})));
    if (field_number(entry, "records"))
        cache_log(catching->tracker->cache,
                  "dataset %s was rebuilt or flushed in the remote, so this node's older records are dropped",
                  QUOTE_TEXT(catching->local->name));
    return ST_OK;
}

static status_t is_in_log(const struct catching *catching, uint64_t version, bool *is_so) {
    SCOPED_SNAPSHOT *snapshot = snapshot_retain(catching->snapshot);
    status_t status = version ? log_go_back(catching->remote, version, &snapshot) : ST_OK;
    *is_so = snapshot->commit.version == version;
    return remote_blame(&catching->remote->store, status);
}

/* What was published to another remote, or to a log that has since been deleted, is unpublished here. */
static status_t mark_again(pc_dataset *local, const json_t *entry) {
    if (!field_number(entry, "base") || !json_is_true(json_object_get(entry, "precious")))
        return ST_OK;
    return base_mark_all(local, MARK_PUT, true);
}

/* Records that lie on no version of this log may have been published nowhere, so they are never dropped. They
 * are not used either if they are older than a replacement. */
static status_t move(struct catching *catching, const json_t *entry, struct base *expected) {
    const struct commit *commit = &catching->snapshot->commit;
    uint64_t version = field_number(entry, "base");
    bool is_known;
    TRY(is_in_log(catching, version, &is_known));
    if (is_known)
        return version == commit->version ? advance(catching, entry, expected)
                                          : change_version(catching, entry);
    if (commit->first > 1 && field_number(entry, "records") &&
        field_number(entry, "first_generation") < commit->started)
        return note_refusal(catching, ST_DENIED);
    TRY(note_refusal(catching, mark_again(catching->local, entry)));
    return advance(catching, entry, expected);
}

/* Another process may have moved the daemon on to a version that is later still. */
static status_t is_newest(const struct catching *catching, bool *is_so) {
    SCOPED_SNAPSHOT *newest = NULL;
    TRY(remote_blame(&catching->remote->store,
                     log_read_newest(catching->remote, catching->snapshot, &newest)));
    *is_so = newest->commit.version == catching->snapshot->commit.version;
    return ST_OK;
}

static bool is_current(const json_t *entry, struct base wanted) {
    return field_number(entry, "base") == wanted.version && field_number(entry, "seen") >= wanted.seen;
}

/* ST_BUSY if the daemon's base has changed meanwhile. */
static status_t attempt(struct catching *catching, struct base *expected) {
    struct tracker *tracker = catching->tracker;
    const struct commit *commit = &catching->snapshot->commit;
    json_auto_t *entry = NULL;
    TRY(variant_local_entry(tracker->cache, &tracker->remote.identity, &entry));
    struct base own = base_of_entry(entry);
    bool may_move = !is_current(entry, *expected);
    if (may_move && own.version && own.version != commit->version)
        TRY(is_newest(catching, &may_move));
    if (!may_move)
        return ST_OK;
    TRY(tracker_local_handle(tracker, &own, &catching->local));
    if (!entry)
        catching->local->options.shared = tracker->creates_shared;
    status_t status = move(catching, entry, expected);
    pc_dataset_free(catching->local);
    return status;
}

status_t catch_up(struct tracker *tracker, const struct remote *remote, struct remote_snapshot *snapshot,
                  bool creates, struct base *expected) {
    json_auto_t *entry = NULL;
    TRY(upgrade_entry(tracker, &entry));
    /* A remote that has been emptied, or is not mounted, outdates nothing. */
    *expected =
        snapshot && snapshot->commit.version ? base_of_commit(&snapshot->commit) : base_of_entry(entry);
    tracker->has_conflict = false;
    tracker->has_found_results = field_number(entry, "unpublished_results") > 0;
    if (!snapshot || is_current(entry, *expected) || (!entry && !creates))
        return ST_OK;
    HELD_LOCK *lock = NULL;
    TRY(cache_lock(tracker->cache, FORMAT("catching up of %s", remote->id), TURN_SECONDS, &lock));
    status_t status = ST_BUSY;
    struct catching catching;
    for (int round = 0; round < ATTEMPTS && status == ST_BUSY; round++) {
        catching = (struct catching){tracker, remote, .snapshot = snapshot};
        status = attempt(&catching, expected);
    }
    tracker->has_conflict = catching.is_refused;
    if (catching.is_refused && !atomic_exchange(&tracker->warned_conflict, true))
        cache_log(tracker->cache, "dataset %s: " CONFLICT_TEXT, QUOTE_TEXT(remote->identity.name));
    return catching.is_refused ? ST_OK : status;
}

status_t catch_up_mark_puts(struct tracker *tracker, pc_dataset *local, const json_t *entry) {
    struct remote remote = tracker_remote(tracker, EFFORT_PERSIST);
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    bool is_known;
    TRY(is_in_log(&(struct catching){tracker, &remote, .snapshot = snapshot}, field_number(entry, "base"),
                  &is_known));
    return is_known ? ST_OK : mark_again(local, entry);
}
