#include "tracker.h"

#include <stdlib.h>

#include "builds.h"

static void tracker_free(void *item) {
    struct tracker *tracker = item;
    for (size_t i = 0; i < RECENT_SHARDS; i++)
        contents_release(tracker->recent[i]);
    snapshot_release(tracker->snapshot);
    remote_fini(&tracker->remote);
    free(tracker);
}

/* Adds `made`, unless that is NULL or another thread was first. */
static struct tracker *find_or_add(struct remote_client *client, const struct identity *identity,
                                   struct tracker *made) {
    process_lock();
    struct owned *each = client->trackers;
    while (each && ((struct tracker *)each)->remote.identity.seed != identity->seed)
        each = each->next;
    if (!each && made)
        owned_add(&client->trackers, &made->owned, tracker_free);
    process_unlock();
    return each ? (struct tracker *)each : made;
}

status_t tracker_of(pc_dataset *dataset, enum effort effort, struct tracker **tracker) {
    pc_cache *cache = dataset->cache;
    if (cache->remote_client && (*tracker = find_or_add(cache->remote_client, &dataset->identity, NULL)))
        return ST_OK;
    struct tracker *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->cache = cache;
    made->version = made->expected.version = dataset->kept_version;
    status_t status = remote_client_reach(cache, effort, &made->remote);
    if (status == ST_OK)
        status = remote_init(&made->remote, dataset->name, dataset->config);
    if (status != ST_OK || (*tracker = find_or_add(cache->remote_client, &dataset->identity, made)) != made)
        tracker_free(made);
    return status;
}

struct remote tracker_remote(const struct tracker *tracker, enum effort effort) {
    struct remote remote = tracker->remote;
    remote_client_set_effort(tracker->cache, effort, &remote);
    return remote;
}

struct remote_snapshot *tracker_snapshot(struct tracker *tracker) {
    process_lock();
    struct remote_snapshot *snapshot = snapshot_retain(tracker->snapshot);
    process_unlock();
    return snapshot;
}

struct remote_snapshot *dataset_snapshot(const pc_dataset *dataset) {
    SCOPED_SNAPSHOT *snapshot =
        dataset->is_shared && dataset->tracker ? tracker_snapshot(dataset->tracker) : NULL;
    return snapshot_has_records(snapshot) ? snapshot_retain(snapshot) : NULL;
}

struct base tracker_expected(const struct tracker *tracker) {
    process_lock();
    struct base expected = tracker->expected;
    process_unlock();
    return expected;
}

void tracker_expect(struct tracker *tracker, struct base base) {
    process_lock();
    tracker->epoch += base.version != tracker->expected.version || base.seen != tracker->expected.seen;
    tracker->expected = base;
    process_unlock();
}

/* Of two threads, the one with the older commit may come second. */
void tracker_install(struct tracker *tracker, struct remote_snapshot *snapshot, bool renews) {
    struct contents *outdated[RECENT_SHARDS] = {0};
    process_lock();
    struct remote_snapshot *old = tracker->snapshot;
    if (!renews && old && old->commit.number > snapshot->commit.number) {
        old = snapshot;
    } else {
        if (!snapshot_has_same_places(old, snapshot)) {
            memcpy((void *)outdated, (const void *)tracker->recent, sizeof outdated);
            memset((void *)tracker->recent, 0, sizeof outdated);
        }
        tracker->snapshot = snapshot;
        tracker->version = snapshot->commit.version;
    }
    process_unlock();
    snapshot_release(old);
    for (size_t i = 0; i < RECENT_SHARDS; i++)
        contents_release(outdated[i]);
}

status_t tracker_explain(const struct tracker *tracker) {
    return tracker && tracker->has_conflict && !tracker->is_final
               ? fail(ST_BUSY, CONFLICT_TEXT)
               : fail(ST_BUSY, "it was rebuilt or flushed everywhere after this process had opened "
                               "it; open the cache again to store in the new version");
}

status_t tracker_local_handle(struct tracker *tracker, const struct base *base, pc_dataset **local) {
    TRY(dataset_new(tracker->cache, tracker->remote.identity.name, tracker->remote.config, NULL, local));
    sharing_keep_local(*local);
    builds_ignore(*local);
    pc_dataset_inspect(*local);
    (*local)->tracker = base ? NULL : tracker;
    (*local)->has_fixed_base = base != NULL;
    (*local)->fixed_base = base ? *base : (struct base){0};
    return ST_OK;
}

void tracker_add_recent(struct tracker *tracker, const struct remote_snapshot *snapshot,
                        struct contents *contents) {
    process_lock();
    if (snapshot_has_same_places(tracker->snapshot, snapshot)) {
        struct contents **slot = &tracker->recent[tracker->next_recent++ % RECENT_SHARDS];
        struct contents *oldest = *slot;
        *slot = contents;
        contents = oldest;
    }
    process_unlock();
    contents_release(contents);
}

/* The newest first. */
static size_t borrow_recent(struct tracker *tracker, const struct remote_snapshot *snapshot,
                            struct contents **recent) {
    size_t count = 0;
    process_lock();
    for (size_t i = 1; i <= RECENT_SHARDS && snapshot_has_same_places(tracker->snapshot, snapshot); i++)
        if ((recent[count] = tracker->recent[(tracker->next_recent - i) % RECENT_SHARDS]))
            recent[count++]->references++;
    process_unlock();
    return count;
}

/* Keys often come shard by shard, so it starts with the shard `*at`, where the last key was found. */
static const struct locator *find_in_recent(struct contents *const *recent, size_t count,
                                            struct key_digest key, size_t *at) {
    for (size_t tried = 0; tried < count; tried++, *at = (*at + 1) % count) {
        const struct locator *found =
            locators_find((struct locators){recent[*at]->sorted, recent[*at]->count}, key);
        if (found)
            return found;
    }
    return NULL;
}

status_t tracker_find(struct tracker *tracker, const struct remote *remote, struct remote_snapshot *snapshot,
                      const pc_query *queries, size_t count, struct found *found, struct contents **holders) {
    struct contents *recent[RECENT_SHARDS];
    size_t recent_count = borrow_recent(tracker, snapshot, recent);
    SCOPED_BUFFER others = {0};
    for (size_t i = 0, last = 0; i < count; i++) {
        struct key_digest key = key_digest_of(slice_of_bytes(queries[i].key));
        const struct locator *at = find_in_recent(recent, recent_count, key, &last);
        found[i] = at ? (struct found){*at, recent[last]->shard} : (struct found){.at.key = key};
        if (holders && (holders[i] = at ? recent[last] : NULL))
            holders[i]->references++;
        if (!at)
            buffer_append(&others, &key, sizeof key);
    }
    while (recent_count)
        contents_release(recent[--recent_count]);
    TRY(buffer_status(&others));
    if (!others.size)
        return ST_OK;
    TRY(snapshot_prepare(remote, snapshot, (const struct key_digest *)others.data,
                         others.size / sizeof(struct key_digest), sizeof(struct key_digest)));
    for (size_t i = 0; i < count; i++)
        if (!found[i].at.size)
            TRY(snapshot_find(remote, snapshot, found[i].at.key, &found[i]));
    return ST_OK;
}

uint64_t sharing_version(const pc_dataset *dataset) {
    return dataset->tracker ? dataset->tracker->version : dataset->kept_version;
}
