/* A snapshot shard by shard: for a loader that streams, and for `pull`. */
#include <stdlib.h>

#include "commit_log.h"
#include "decode.h"
#include "parallel.h"
#include "pieces.h"
#include "refresh.h"
#include "shard_read.h"
#include "stored_keys.h"

enum { LOOKUPS_AT_ONCE = 1024 };

struct layout {
    struct tracker *tracker;
    struct remote_snapshot *snapshot;
    struct shard_list shards;
};

static status_t load(struct layout *layout, pc_dataset *dataset, uint64_t commit) {
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(tracker_newest(dataset, &layout->snapshot));
    if (!layout->snapshot)
        return ST_OK;
    layout->tracker = dataset->tracker;
    struct remote remote = tracker_remote(layout->tracker, EFFORT_PERSIST);
    if (commit && commit != layout->snapshot->commit.number) {
        snapshot_release(layout->snapshot);
        TRY(remote_blame(&remote.store, log_read(&remote, commit, &layout->snapshot)));
    }
    return remote_blame(&remote.store, shard_list_init(&layout->shards, &remote, layout->snapshot, 0));
}

static status_t tell_facts(const struct layout *layout, struct layout_facts *facts) {
    struct room room;
    TRY(layout->tracker->remote.measure(layout->tracker->cache, &room));
    *facts = (struct layout_facts){
        layout->snapshot->commit.number, .shard_count = layout->shards.count,
        .room = room.max_size ? larger(room.max_size - smaller(room.used, room.max_size), 1) : 0};
    for (size_t i = 0; i < layout->shards.count; i++) {
        uint64_t shard[] = {layout->shards.items[i].shard.object.tag, layout->shards.items[i].records};
        facts->digest = checksum_64(slice_of(shard, sizeof shard), facts->digest);
    }
    SCOPED_DATASET *local = NULL;
    TRY(tracker_local_handle(layout->tracker, NULL, &local));
    return pc_dataset_count(local, &facts->own_records);
}

status_t layout_new(pc_dataset *dataset, uint64_t commit, struct layout **layout,
                    struct layout_facts *facts) {
    *layout = NULL;
    if (!dataset->is_shared)
        return ST_OK;
    struct layout *made = calloc(1, sizeof *made);
    status_t status = made ? load(made, dataset, commit) : fail_memory();
    if (status == ST_OK && made->snapshot && (status = tell_facts(made, facts)) == ST_OK)
        *layout = made;
    else
        layout_free(made);
    return dataset_blame(dataset, NO_SLICE, status == ST_NO_DATASET ? ST_OK : status);
}

void layout_free(struct layout *layout) {
    if (!layout)
        return;
    shard_list_fini(&layout->shards);
    snapshot_release(layout->snapshot);
    free(layout);
}

void layout_shard(const struct layout *layout, size_t index, int64_t *records, int64_t *bytes) {
    *records = (int64_t)layout->shards.items[index].records;
    *bytes = (int64_t)layout->shards.items[index].shard.object.size;
}

status_t layout_add_keys(struct layout *layout, const int64_t *shards, size_t count, pc_key_list *keys) {
    SCOPED_BUFFER chosen = {0};
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)shards[i] < layout->shards.count)
            buffer_append(&chosen, &layout->shards.items[shards[i]], sizeof(struct live_shard));
    return chosen.size == count * sizeof(struct live_shard)
               ? stored_keys_add_shards(layout->tracker, layout->snapshot,
                                        (const struct live_shard *)chosen.data, count, true, keys)
               : fail(ST_BAD_ARGUMENT, "there is no such shard");
}

struct numbered {
    struct gap shard; /* for its order by tag */
    int32_t number;
};

static status_t locate_all(struct layout *layout, const struct numbered *sorted, const pc_key_list *keys,
                           int32_t *shards) {
    struct remote remote = tracker_remote(layout->tracker, EFFORT_PERSIST);
    struct key_digest digests[LOOKUPS_AT_ONCE];
    for (size_t done = 0, count; (count = smaller(pc_key_list_count(keys) - done, LOOKUPS_AT_ONCE));
         done += count) {
        for (size_t i = 0; i < count; i++)
            digests[i] = key_digest_of(slice_of_bytes(pc_key_list_at(keys, done + i)));
        TRY(patience_check(&remote.store.patience));
        TRY(snapshot_prepare(&remote, layout->snapshot, digests, count, sizeof *digests));
        for (size_t i = 0; i < count; i++) {
            struct found found;
            TRY(snapshot_find(&remote, layout->snapshot, digests[i], &found));
            const struct numbered *shard = bsearch(&(struct gap){.shard = found.shard.object.tag}, sorted,
                                                   layout->shards.count, sizeof *sorted, gap_compare);
            shards[done + i] = shard ? shard->number : -1;
        }
    }
    return ST_OK;
}

status_t layout_locate(struct layout *layout, const pc_key_list *keys, int32_t *shards) {
    SCOPED_MEMORY struct numbered *sorted = scoped_calloc(layout->shards.count + 1, sizeof *sorted);
    if (!sorted)
        return fail_memory();
    for (size_t i = 0; i < layout->shards.count; i++)
        sorted[i] = (struct numbered){{.shard = layout->shards.items[i].shard.object.tag}, (int32_t)i};
    qsort(sorted, layout->shards.count, sizeof *sorted, gap_compare);
    return remote_blame(&layout->tracker->remote.store, locate_all(layout, sorted, keys, shards));
}

/* ---- Pulling ---- */

struct pulling {
    struct layout layout;
    struct remote remote;
    struct transfer *transfer;
    _Atomic uint64_t records, kept, bytes;
};

static status_t pull_one(void *context, size_t index) {
    struct pulling *pulling = context;
    const struct live_shard *live = &pulling->layout.shards.items[index];
    bool fetched = false;
    TRY(shard_pull(&pulling->remote, live->shard, &fetched));
    pulling->records += fetched ? live->records : 0;
    pulling->kept += fetched ? 0 : live->records;
    pulling->bytes += fetched ? live->shard.object.size : 0;
    return ST_OK;
}

static void show_progress(void *context) {
    const struct pulling *pulling = context;
    if (pulling->transfer->progress)
        pulling->transfer->progress(pulling->transfer->context, pulling->records + pulling->kept,
                                    pulling->layout.snapshot->commit.records, pulling->bytes);
}

static status_t pull(struct pulling *pulling, pc_dataset *dataset) {
    TRY(remote_client_reach(dataset->cache, EFFORT_PERSIST, &pulling->remote));
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(tracker_open(dataset, EFFORT_PERSIST, &pulling->layout.tracker));
    TRY(tracker_refresh(pulling->layout.tracker, EFFORT_PERSIST, false));
    TRY(load(&pulling->layout, dataset, 0));
    if (!pulling->layout.snapshot)
        return fail(ST_NO_DATASET, "the remote has no records of it; publish them with `phonocache push`");
    pulling->remote = tracker_remote(dataset->tracker, EFFORT_PERSIST);
    const struct store *store = &pulling->remote.store;
    TRY(remote_blame(store, snapshot_load_all(&pulling->remote, pulling->layout.snapshot)));
    TRY(pieces_pull(dataset));
    return remote_blame(store, parallel_run((struct parallel){pulling->layout.shards.count, PARALLEL_SHARDS,
                                                              pull_one, show_progress, pulling},
                                            &store->patience));
}

status_t sharing_pull(pc_dataset *dataset, struct transfer *transfer) {
    struct pulling pulling = {.transfer = transfer};
    status_t status = pull(&pulling, dataset);
    transfer->records = pulling.records;
    transfer->kept = pulling.kept;
    transfer->bytes = pulling.bytes;
    shard_list_fini(&pulling.layout.shards);
    snapshot_release(pulling.layout.snapshot);
    return dataset_blame(dataset, NO_SLICE, status);
}
