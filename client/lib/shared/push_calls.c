/* The calls that change a variant in the remote. */
#include "base_calls.h"
#include "catch_up.h"
#include "commit_log.h"
#include "fetch_run.h"
#include "push.h"
#include "refresh.h"
#include "unpublished.h"
#include "upgrade.h"

static const pc_key_list no_keys;

/* To push a whole dataset is how a remote that was deleted is filled again. */
static status_t open_tracker(pc_dataset *dataset, const struct push *push, struct tracker **tracker) {
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(tracker_of(dataset, EFFORT_PERSIST, tracker));
    (*tracker)->cache->remote_client->has_told_absence = true;
    struct remote remote = tracker_remote(*tracker, EFFORT_PERSIST);
    uint64_t newest = 1;
    TRY(push->keys || push->only_results ? ST_OK
                                         : remote_blame(&remote.store, log_newest_number(&remote, &newest)));
    if (!newest)
        log_forget(remote.folder);
    return newest && push->replaces ? ST_OK : tracker_refresh(*tracker, EFFORT_PERSIST, !newest);
}

status_t sharing_check_owner(const json_t *entry) {
    return !entry || json_is_true(json_object_get(entry, "may_change"))
               ? ST_OK
               : fail(ST_DENIED,
                      "on this node it belongs to uid %ju, so nothing was changed; ask that user or root",
                      (uintmax_t)field_number(entry, "owner"));
}

/* Ends a conflict. Publishing the last put lets the tracker drop the rest, unless they are of another log. */
static status_t push_puts(struct tracker *tracker, const json_t *entry, pc_dataset *local,
                          struct push *push) {
    SCOPED_MARKED_KEYS own = {0};
    SCOPED_KEYS keys = {0};
    TRY(catch_up_mark_puts(tracker, local, entry));
    TRY(unpublished_list(local, NULL, false, &own));
    for (size_t i = 0; i < pc_key_list_count(&own.keys); i++)
        if (mark_kind(marked_keys_mark(&own, i)) == MARK_PUT)
            TRY(pc_key_list_add(&keys, pc_key_list_at(&own.keys, i)));
    struct push puts = {push->transfer, &keys, .corrects = true};
    status_t status = push_from(tracker, local, &puts, NULL, NULL);
    push->transfer = puts.transfer;
    TRY(status);
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    status = base_move(local, base_of_commit(&snapshot->commit), (struct message){.discard = true});
    return status == ST_OK || status == ST_BUSY ? tracker_refresh(tracker, EFFORT_PERSIST, true) : status;
}

static status_t push_own(pc_dataset *dataset, struct push *push, push_swap *swap) {
    struct tracker *tracker;
    SCOPED_DATASET *local = NULL;
    json_auto_t *entry = NULL;
    TRY(open_tracker(dataset, push, &tracker));
    bool ends_conflict =
        tracker->has_conflict && !tracker->is_final && push->corrects && !push->keys && !push->replaces;
    TRY(push->replaces || ends_conflict ? upgrade_entry(tracker, &entry) : ST_OK);
    TRY(ends_conflict && json_is_true(json_object_get(entry, "may_store")) ? ST_OK
                                                                           : sharing_check_owner(entry));
    struct base own = base_of_entry(entry);
    TRY(tracker_local_handle(tracker, push->replaces || ends_conflict ? &own : NULL, &local));
    return ends_conflict ? push_puts(tracker, entry, local, push)
                         : push_from(tracker, local, push, swap, local);
}

/* Another process that finds the new version first drops the daemon's records, which the remote now has. */
static status_t rebase_local(void *context, struct base base) {
    pc_dataset *local = context;
    status_t status = base_move(local, base, (struct message){0});
    local->fixed_base = base;
    return status == ST_BUSY ? ST_OK : status;
}

status_t sharing_push(pc_dataset *dataset, struct push *push) {
    return dataset_blame(dataset, NO_SLICE, push_own(dataset, push, rebase_local));
}

static status_t flush_local(void *local, struct base base) {
    (void)base;
    return pc_dataset_flush(local);
}

status_t sharing_flush(pc_dataset *dataset) {
    struct push nothing = {.keys = &no_keys, .replaces = true};
    TRY(dataset_blame(dataset, NO_SLICE, push_own(dataset, &nothing, flush_local)));
    return pc_dataset_flush(dataset);
}

/* `checksums` gets one for each key, or 0 if the daemon has no record of it. */
static status_t note_checksums(pc_dataset *dataset, const pc_query *queries, size_t count,
                               struct buffer *checksums) {
    struct tracker *tracker;
    SCOPED_DATASET *local = NULL;
    SCOPED_CHUNK chunk = {0};
    TRY(tracker_open(dataset, EFFORT_PERSIST, &tracker));
    TRY(tracker_local_handle(tracker, NULL, &local));
    TRY(fetch_run(chunk_prepare(&chunk, local, queries, count, PART_HEAD)));
    for (size_t i = 0; i < count; i++)
        buffer_append(checksums, &(uint64_t){chunk.records[i] ? chunk_head(&chunk, i)->checksum : 0},
                      sizeof(uint64_t));
    return buffer_status(checksums);
}

static status_t delete_here(pc_dataset *dataset, const pc_key_list *keys, struct buffer *checksums) {
    pc_query queries[KEYS_AT_ONCE];
    pc_bytes some[KEYS_AT_ONCE];
    for (size_t done = 0, count; (count = key_list_queries(keys, done, KEYS_AT_ONCE, queries));
         done += count) {
        for (size_t i = 0; i < count; i++)
            some[i] = queries[i].key;
        if (dataset->is_shared)
            TRY(note_checksums(dataset, queries, count, checksums));
        TRY(pc_delete(dataset, some, count, NULL));
    }
    return ST_OK;
}

/* The daemon's go first. A push that has read them by then holds the lock for which this one waits. */
status_t sharing_retract(pc_dataset *dataset, const pc_key_list *keys, bool only_own) {
    SCOPED_BUFFER checksums = {0};
    bool was_expected = dataset->removes_everywhere;
    dataset->removes_everywhere = true;
    status_t status = delete_here(dataset, keys, &checksums);
    dataset->removes_everywhere = was_expected;
    if (status != ST_OK || !checksums.size)
        return status;
    return sharing_push(
        dataset, &(struct push){.keys = &no_keys,
                                .removed = keys,
                                .removed_checksums = only_own ? (const uint64_t *)checksums.data : NULL});
}
