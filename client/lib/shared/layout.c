/* An edition shard by shard: for a loader that streams, and for `pull`. */
#include <stdlib.h>

#include "commit_log.h"
#include "inventory.h"
#include "parallel.h"
#include "pieces.h"
#include "shard_read.h"

enum { KEYS_AT_ONCE = 1024 };

struct layout {
    struct link *link;
    struct edition *edition;
    struct shard_list shards;
};

static status_t load(struct layout *layout, pc_dataset *dataset, uint64_t commit) {
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(link_newest(dataset, &layout->edition));
    if (!layout->edition)
        return ST_OK;
    layout->link = dataset->link;
    struct remote remote = link_remote(layout->link, EFFORT_PERSIST);
    if (commit && commit != layout->edition->commit.number) {
        edition_release(layout->edition);
        TRY(remote_blame(&remote.store, log_read(&remote, commit, &layout->edition)));
    }
    return remote_blame(&remote.store, shard_list_init(&layout->shards, &remote, layout->edition, 0));
}

static status_t tell_facts(const struct layout *layout, struct layout_facts *facts) {
    struct room room;
    TRY(layout->link->remote.measure(layout->link->cache, &room));
    *facts = (struct layout_facts){
        layout->edition->commit.number, .shard_count = layout->shards.count,
        .room = room.max_size ? larger(room.max_size - smaller(room.used, room.max_size), 1) : 0};
    for (size_t i = 0; i < layout->shards.count; i++) {
        uint64_t shard[] = {layout->shards.items[i].shard.object.tag, layout->shards.items[i].records};
        facts->digest = checksum_64(slice_of(shard, sizeof shard), facts->digest);
    }
    pc_dataset *local = NULL;
    status_t status = link_local_handle(layout->link, NULL, &local);
    if (status == ST_OK)
        status = pc_dataset_count(local, &facts->own_records);
    pc_dataset_free(local);
    return status == ST_NO_DATASET ? ST_OK : status;
}

status_t layout_new(pc_dataset *dataset, uint64_t commit, struct layout **layout,
                    struct layout_facts *facts) {
    *layout = NULL;
    if (!dataset->is_shared)
        return ST_OK;
    struct layout *made = calloc(1, sizeof *made);
    status_t status = made ? load(made, dataset, commit) : fail_memory();
    if (status == ST_OK && made->edition && (status = tell_facts(made, facts)) == ST_OK)
        *layout = made;
    else
        layout_free(made);
    return dataset_blame(dataset, NO_SLICE, status == ST_NO_DATASET ? ST_OK : status);
}

void layout_free(struct layout *layout) {
    if (!layout)
        return;
    shard_list_fini(&layout->shards);
    edition_release(layout->edition);
    free(layout);
}

void layout_shard(const struct layout *layout, size_t index, int64_t *records, int64_t *bytes) {
    *records = (int64_t)layout->shards.items[index].records;
    *bytes = (int64_t)layout->shards.items[index].shard.object.size;
}

status_t layout_add_keys(struct layout *layout, const int64_t *shards, size_t count, pc_key_list *keys) {
    struct buffer chosen = {0};
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)shards[i] < layout->shards.count)
            buffer_append(&chosen, &layout->shards.items[shards[i]], sizeof(struct live_shard));
    status_t status = chosen.size == count * sizeof(struct live_shard)
                          ? inventory_add_shards(layout->link, layout->edition,
                                                 (const struct live_shard *)chosen.data, count, true, keys)
                          : fail(ST_BAD_ARGUMENT, "there is no such shard");
    buffer_fini(&chosen);
    return status;
}

struct numbered {
    struct gap shard; /* for its order by tag */
    int32_t number;
};

static status_t locate_all(struct layout *layout, const struct numbered *sorted, const pc_key_list *keys,
                           int32_t *shards) {
    struct remote remote = link_remote(layout->link, EFFORT_PERSIST);
    struct key_digest digests[KEYS_AT_ONCE];
    for (size_t done = 0, count; (count = smaller(pc_key_list_count(keys) - done, KEYS_AT_ONCE));
         done += count) {
        for (size_t i = 0; i < count; i++)
            digests[i] = key_digest_of(slice_of_bytes(pc_key_list_at(keys, done + i)));
        TRY(patience_check(&remote.store.patience));
        TRY(edition_prepare(&remote, layout->edition, digests, count, sizeof *digests));
        for (size_t i = 0; i < count; i++) {
            struct found found;
            TRY(edition_find(&remote, layout->edition, digests[i], &found));
            const struct numbered *shard = bsearch(&(struct gap){.shard = found.shard.object.tag}, sorted,
                                                   layout->shards.count, sizeof *sorted, gap_compare);
            shards[done + i] = shard ? shard->number : -1;
        }
    }
    return ST_OK;
}

status_t layout_locate(struct layout *layout, const pc_key_list *keys, int32_t *shards) {
    struct numbered *sorted = calloc(layout->shards.count + 1, sizeof *sorted);
    if (!sorted)
        return fail_memory();
    for (size_t i = 0; i < layout->shards.count; i++)
        sorted[i] = (struct numbered){{.shard = layout->shards.items[i].shard.object.tag}, (int32_t)i};
    qsort(sorted, layout->shards.count, sizeof *sorted, gap_compare);
    status_t status = locate_all(layout, sorted, keys, shards);
    free(sorted);
    return remote_blame(&layout->link->remote.store, status);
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
    *(fetched ? &pulling->records : &pulling->kept) += live->records;
    pulling->bytes += fetched ? live->shard.object.size : 0;
    return ST_OK;
}

static void show_progress(void *context) {
    const struct pulling *pulling = context;
    if (pulling->transfer->progress)
        pulling->transfer->progress(pulling->transfer->context, pulling->records + pulling->kept,
                                    pulling->layout.edition->commit.records, pulling->bytes);
}

static status_t pull(struct pulling *pulling, pc_dataset *dataset) {
    TRY(hub_reach(dataset->cache, EFFORT_PERSIST, &pulling->remote));
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(link_meet(dataset, EFFORT_PERSIST, &pulling->layout.link));
    TRY(link_refresh(pulling->layout.link, EFFORT_PERSIST, false));
    TRY(load(&pulling->layout, dataset, 0));
    if (!pulling->layout.edition)
        return fail(ST_NO_DATASET, "the remote has no records of it; publish them with `phonocache push`");
    pulling->remote = link_remote(dataset->link, EFFORT_PERSIST);
    const struct store *store = &pulling->remote.store;
    TRY(remote_blame(store, edition_load_all(&pulling->remote, pulling->layout.edition)));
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
    edition_release(pulling.layout.edition);
    return dataset_blame(dataset, NO_SLICE, status);
}
