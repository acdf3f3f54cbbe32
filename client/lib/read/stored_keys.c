#include "stored_keys.h"

#include <stdlib.h>

#include "parallel.h"
#include "refresh.h"
#include "text.h"

enum { FOOTERS_AT_ONCE = 64 };

/* ---- The remote's ---- */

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

status_t stored_keys_add_shards(struct tracker *tracker, const struct remote_snapshot *snapshot,
                                const struct live_shard *shards, size_t count, bool remembers,
                                pc_key_list *keys) {
    status_t status = ST_OK;
    for (size_t done = 0; done < count && status == ST_OK; done += FOOTERS_AT_ONCE) {
        struct footers footers = {.remote = tracker_remote(tracker, EFFORT_PERSIST), .shards = shards + done};
        size_t some = smaller(count - done, FOOTERS_AT_ONCE);
        status = parallel_run((struct parallel){some, PARALLEL_REQUESTS, read_footer, .context = &footers},
                              &footers.remote.store.patience);
        for (size_t i = 0; i < some; i++) {
            if (status == ST_OK)
                status = add_keys_of(footers.contents[i], keys);
            if (status == ST_OK && remembers)
                tracker_add_recent(tracker, snapshot, footers.contents[i]);
            else
                contents_release(footers.contents[i]);
        }
    }
    return remote_blame(&tracker->remote.store, status);
}

static status_t add_local_keys(struct tracker *tracker, pc_key_list *keys) {
    SCOPED_DATASET *local = NULL;
    TRY(tracker_local_handle(tracker, NULL, &local));
    return key_list_add_stored(keys, local);
}

status_t stored_keys_with_remote(pc_dataset *dataset, pc_key_list *keys) {
    SCOPED_SNAPSHOT *snapshot = NULL;
    TRY(tracker_newest(dataset, &snapshot));
    if (!snapshot)
        return ST_MISS;
    TRY(add_local_keys(dataset->tracker, keys));
    struct remote remote = tracker_remote(dataset->tracker, EFFORT_PERSIST);
    SCOPED_SHARDS shards = {0};
    TRY(remote_blame(&remote.store, shard_list_init(&shards, &remote, snapshot, 0)));
    TRY(stored_keys_add_shards(dataset->tracker, snapshot, shards.items, shards.count, false, keys));
    return key_list_sort(keys);
}

/* ---- Counting ---- */

static status_t count_with_remote(struct tracker *tracker, struct remote_snapshot *snapshot,
                                  uint64_t *records) {
    SCOPED_KEYS keys = {0};
    *records = snapshot->commit.records;
    TRY(add_local_keys(tracker, &keys));
    struct remote remote = tracker_remote(tracker, EFFORT_PERSIST);
    pc_query queries[KEYS_AT_ONCE];
    struct found found[KEYS_AT_ONCE];
    for (size_t done = 0, count; (count = key_list_queries(&keys, done, KEYS_AT_ONCE, queries));
         done += count) {
        TRY(remote_blame(&remote.store,
                         tracker_find(tracker, &remote, snapshot, queries, count, found, NULL)));
        for (size_t i = 0; i < count; i++)
            *records += !found[i].at.size;
    }
    return ST_OK;
}

static status_t count_records(pc_dataset *dataset, uint64_t *records) {
    SCOPED_SNAPSHOT *snapshot = NULL;
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(tracker_newest(dataset, &snapshot));
    if (snapshot)
        return count_with_remote(dataset->tracker, snapshot, records);
    SCOPED_CALL call = {.request.op = OP_OPEN};
    TRY(dataset_call(dataset, &call));
    *records = call_reply(&call)->count;
    return ST_OK;
}

status_t dataset_count_stored(pc_dataset *dataset, uint64_t *records) {
    *records = 0;
    status_t status = count_records(dataset, records);
    return status == ST_NO_DATASET ? ST_OK : status;
}

/* ---- Page by page ---- */

pc_status pc_keys_new(pc_dataset *dataset, pc_keys **keys) {
    *keys = calloc(1, sizeof **keys);
    if (!*keys)
        return fail_memory();
    (*keys)->dataset = dataset;
    return ST_OK;
}

void keys_fini(pc_keys *keys) {
    key_list_fini(&keys->page);
    answer_fini(&keys->last);
}

void pc_keys_free(pc_keys *keys) {
    if (keys)
        keys_fini(keys);
    free(keys);
}

static status_t fill_page(pc_keys *keys) {
    TRY(dataset_attach(keys->dataset, EFFORT_PERSIST));
    if (!keys->has_asked_remote) {
        status_t status = stored_keys_with_remote(keys->dataset, &keys->page);
        keys->is_last_page = status == ST_OK;
        if (status != ST_MISS)
            return status;
        key_list_fini(&keys->page);
        keys->has_asked_remote = true;
    }
    SCOPED_CALL call = {.request = {.op = OP_KEYS, .cursor = keys->last.frame.message.cursor}};
    TRY(dataset_call(keys->dataset, &call));
    const struct message *reply = call_reply(&call);
    for (size_t i = 0; i < reply->keys.count; i++)
        TRY(key_list_append(&keys->page, reply->keys.items[i]));
    keys->is_last_page = reply->cursor.size == 0;
    answer_fini(&keys->last);
    keys->last = call.answer;
    call.answer = (struct answer){0};
    return ST_OK;
}

/* After a failure the page is empty, and the next call tries it again. */
static status_t turn_page(pc_keys *keys) {
    key_list_fini(&keys->page);
    keys->next = 0;
    status_t status = fill_page(keys);
    if (status != ST_OK)
        key_list_fini(&keys->page);
    return status;
}

status_t stored_keys_next(pc_keys *keys, pc_bytes *key) {
    pc_dataset *dataset = keys->dataset;
    while (keys->next == pc_key_list_count(&keys->page)) {
        status_t status = keys->is_last_page ? ST_MISS : turn_page(keys);
        /* A mistyped name would otherwise be an epoch of no steps. */
        if (status == ST_NO_DATASET && !dataset->attached && !atomic_exchange(&dataset->warned_unknown, true))
            cache_log(dataset->cache, "dataset %s has no keys: %s", QUOTE_TEXT(dataset->name),
                      failure_text());
        if (status == ST_MISS || status == ST_NO_DATASET)
            return fail(ST_MISS, "there are no more keys");
        TRY(dataset_blame(dataset, NO_SLICE, status));
    }
    *key = pc_key_list_at(&keys->page, keys->next++);
    return ST_OK;
}

status_t key_list_add_rest(pc_key_list *list, pc_keys *keys) {
    status_t status;
    for (pc_bytes key; (status = stored_keys_next(keys, &key)) == ST_OK;)
        TRY(pc_key_list_add(list, key));
    return status == ST_MISS ? ST_OK : status;
}

status_t key_list_add_stored(pc_key_list *list, pc_dataset *dataset) {
    SCOPED(keys_fini) pc_keys keys = {.dataset = dataset};
    return key_list_add_rest(list, &keys);
}
