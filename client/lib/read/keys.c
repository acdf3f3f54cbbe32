/* Lists a dataset's keys, a page at a time. */
#include <stdlib.h>

#include "build_keys.h"
#include "inventory.h"
#include "text.h"

struct pc_keys {
    pc_dataset *dataset;
    struct call page;
    size_t next;
    bool begun, finished;
    struct inventory inventory; /* in place of pages, if a remote has some */
    struct slices items;
    bool wants_stored;
    pc_key_list *built; /* in place of pages, if the variant has builds */
};

pc_status pc_keys_new(pc_dataset *dataset, pc_keys **keys) {
    *keys = calloc(1, sizeof **keys);
    if (!*keys)
        return fail_memory();
    (*keys)->dataset = dataset;
    return ST_OK;
}

static status_t turn_page(pc_keys *keys) {
    TRY(dataset_attach(keys->dataset, EFFORT_PERSIST));
    if (!keys->begun) {
        struct inventory inventory = {0};
        status_t status = inventory_init(&inventory, keys->dataset);
        if (status == ST_OK) {
            keys->inventory = inventory;
            keys->items = (struct slices){inventory.keys, inventory.count};
            keys->finished = true;
            return ST_OK;
        }
        inventory_fini(&inventory);
        TRY(status == ST_MISS ? ST_OK : status);
        keys->begun = true;
    }
    struct call call = {.request = {.op = OP_KEYS, .cursor = call_reply(&keys->page)->cursor}};
    TRY(dataset_call(keys->dataset, &call));
    answer_fini(&keys->page.answer);
    keys->page.answer = call.answer;
    keys->items = call_reply(&keys->page)->keys;
    keys->next = 0;
    keys->finished = call_reply(&call)->cursor.size == 0;
    return ST_OK;
}

static status_t ask_builds(pc_keys *keys) {
    TRY(pc_key_list_new(&keys->built));
    status_t status = build_keys_list(keys->dataset, keys->built);
    if (status != ST_OK) {
        pc_key_list_free(keys->built);
        keys->built = NULL;
    }
    keys->wants_stored = status == ST_UNSUPPORTED;
    /* ST_MISS would pass for the end of the keys. */
    return keys->wants_stored
               ? ST_OK
               : dataset_blame(keys->dataset, NO_SLICE, status == ST_MISS ? ST_NO_DATASET : status);
}

pc_status pc_keys_next(pc_keys *keys, pc_bytes *key) {
    TRY(keys->wants_stored || keys->built ? ST_OK : ask_builds(keys));
    if (keys->built) {
        if (keys->next == pc_key_list_count(keys->built))
            return fail(ST_MISS, "there are no more keys");
        *key = pc_key_list_at(keys->built, keys->next++);
        return ST_OK;
    }
    const struct slices *page = &keys->items;
    while (keys->next == page->count) {
        status_t status = keys->finished ? ST_MISS : turn_page(keys);
        pc_dataset *dataset = keys->dataset;
        /* A mistyped name would otherwise be an epoch of no steps. */
        if (status == ST_NO_DATASET && !dataset->attached && !atomic_exchange(&dataset->warned_unknown, true))
            cache_log(dataset->cache, "dataset %s has no keys: %s", QUOTE_TEXT(dataset->name),
                      failure_text());
        if (status == ST_MISS || status == ST_NO_DATASET)
            return fail(ST_MISS, "there are no more keys");
        TRY(dataset_blame(dataset, NO_SLICE, status));
    }
    *key = bytes_of_slice(page->items[keys->next++]);
    return ST_OK;
}

static status_t add_all(pc_key_list *list, pc_dataset *dataset, bool wants_stored) {
    pc_keys *keys;
    TRY(pc_keys_new(dataset, &keys));
    keys->wants_stored = wants_stored;
    status_t status = ST_OK;
    for (pc_bytes key; status == ST_OK && (status = pc_keys_next(keys, &key)) == ST_OK;)
        status = pc_key_list_add(list, key);
    pc_keys_free(keys);
    return status == ST_MISS ? ST_OK : status;
}

pc_status pc_key_list_add_all(pc_key_list *list, pc_dataset *dataset) {
    return add_all(list, dataset, false);
}

status_t key_list_add_stored(pc_key_list *list, pc_dataset *dataset) {
    return add_all(list, dataset, true);
}

void pc_keys_free(pc_keys *keys) {
    if (!keys)
        return;
    answer_fini(&keys->page.answer);
    inventory_fini(&keys->inventory);
    pc_key_list_free(keys->built);
    free(keys);
}
