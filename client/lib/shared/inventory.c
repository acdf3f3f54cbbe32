#include "inventory.h"

#include <stdlib.h>

#include "parallel.h"
#include "text.h"

enum { KEYS_AT_ONCE = 512, FOOTERS_AT_ONCE = 64 };

static status_t add_local_keys(struct link *link, pc_key_list *keys) {
    pc_dataset *local;
    TRY(link_local_handle(link, NULL, &local));
    status_t status = pc_key_list_add_all(keys, local);
    pc_dataset_free(local);
    return status;
}

static status_t count_strangers(struct link *link, struct edition *edition, const pc_key_list *keys,
                                uint64_t *records) {
    struct remote remote = link_remote(link, EFFORT_PERSIST);
    pc_query queries[KEYS_AT_ONCE];
    struct found found[KEYS_AT_ONCE];
    for (size_t done = 0, count; (count = smaller(pc_key_list_count(keys) - done, KEYS_AT_ONCE));
         done += count) {
        for (size_t i = 0; i < count; i++)
            queries[i] = (pc_query){.key = pc_key_list_at(keys, done + i)};
        TRY(remote_blame(&remote.store, link_find(link, &remote, edition, queries, count, found, NULL)));
        for (size_t i = 0; i < count; i++)
            *records += !found[i].at.size;
    }
    return ST_OK;
}

status_t inventory_count(pc_dataset *dataset, struct edition *edition, uint64_t *records) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    *records = edition->commit.records;
    status_t status = add_local_keys(dataset->link, keys);
    if (status == ST_OK)
        status = count_strangers(dataset->link, edition, keys, records);
    pc_key_list_free(keys);
    return status;
}

struct footers {
    struct remote remote;
    const struct live_shard *shards;
    struct contents *contents[FOOTERS_AT_ONCE];
};

static status_t read_footer(void *context, size_t index) {
    struct footers *footers = context;
    return contents_new(&footers->remote, &footers->shards[index], &footers->contents[index]);
}

static status_t add_keys_of(const struct contents *contents, pc_key_list *keys) {
    for (size_t i = 0; i < contents->count; i++)
        TRY(pc_key_list_add(keys, bytes_of_slice(contents_item(contents, &contents->sorted[i]).head.key)));
    return ST_OK;
}

status_t inventory_add_shards(struct link *link, const struct edition *edition,
                              const struct live_shard *shards, size_t count, bool remembers,
                              pc_key_list *keys) {
    status_t status = ST_OK;
    for (size_t done = 0; done < count && status == ST_OK; done += FOOTERS_AT_ONCE) {
        struct footers footers = {.remote = link_remote(link, EFFORT_PERSIST), .shards = shards + done};
        size_t some = smaller(count - done, FOOTERS_AT_ONCE);
        status = parallel_run((struct parallel){some, PARALLEL_REQUESTS, read_footer, .context = &footers},
                              &footers.remote.store.patience);
        for (size_t i = 0; i < some; i++) {
            if (status == ST_OK)
                status = add_keys_of(footers.contents[i], keys);
            if (status == ST_OK && remembers)
                link_add_recent(link, edition, footers.contents[i]);
            else
                contents_release(footers.contents[i]);
        }
    }
    return remote_blame(&link->remote.store, status);
}

static status_t sort_keys(struct inventory *inventory) {
    TRY(key_list_sort(inventory->list));
    inventory->count = pc_key_list_count(inventory->list);
    if (!(inventory->keys = calloc(inventory->count + 1, sizeof *inventory->keys)))
        return fail_memory();
    for (size_t i = 0; i < inventory->count; i++)
        inventory->keys[i] = slice_of_bytes(pc_key_list_at(inventory->list, i));
    return ST_OK;
}

static status_t add_remote_keys(struct link *link, struct edition *edition, pc_key_list *keys) {
    struct remote remote = link_remote(link, EFFORT_PERSIST);
    struct shard_list shards;
    status_t status = remote_blame(&remote.store, shard_list_init(&shards, &remote, edition, 0));
    if (status == ST_OK)
        status = inventory_add_shards(link, edition, shards.items, shards.count, false, keys);
    shard_list_fini(&shards);
    return status;
}

status_t inventory_init(struct inventory *inventory, pc_dataset *dataset) {
    struct edition *edition;
    TRY(link_newest(dataset, &edition));
    if (!edition)
        return ST_MISS;
    status_t status = pc_key_list_new(&inventory->list);
    if (status == ST_OK)
        status = add_local_keys(dataset->link, inventory->list);
    if (status == ST_OK)
        status = add_remote_keys(dataset->link, edition, inventory->list);
    edition_release(edition);
    return status == ST_OK ? sort_keys(inventory) : status;
}

void inventory_fini(struct inventory *inventory) {
    pc_key_list_free(inventory->list);
    free(inventory->keys);
}

void inventory_warn_of_deletion(pc_dataset *dataset, const pc_bytes *keys, size_t count) {
    struct link *link = dataset->link;
    if (!dataset->is_shared || !link || !count || link->warned_deletion || dataset->removes_everywhere)
        return;
    struct remote remote = link_remote(link, EFFORT_OPTIONAL);
    struct edition *edition = link_edition(link);
    struct found found = {0};
    size_t i = 0;
    while (edition && i < count && !found.at.size &&
           link_find(link, &remote, edition, &(pc_query){.key = keys[i]}, 1, &found, NULL) == ST_OK)
        i++;
    edition_release(edition);
    if (found.at.size && !atomic_exchange(&link->warned_deletion, true))
        cache_log(dataset->cache,
                  "dataset %s: the remote has key %s too, so reads will still find it; `phonocache flush "
                  "--everywhere NAME KEY` drops it there",
                  QUOTE_TEXT(dataset->name), QUOTE(slice_of_bytes(keys[i - 1])));
}

void inventory_warn_of_flush(pc_dataset *dataset) {
    struct edition *edition = dataset->is_shared && dataset->link ? link_edition(dataset->link) : NULL;
    if (edition_has_records(edition))
        cache_log(dataset->cache,
                  "dataset %s: this node's records are gone, but reads will still find the remote's %ju; "
                  "`phonocache flush --everywhere NAME` drops those",
                  QUOTE_TEXT(dataset->name), (uintmax_t)edition->commit.records);
    edition_release(edition);
}
