#include "dataset.h"
#include "sharing.h"

enum { KEYS_AT_ONCE = 512 };

static status_t delete_here(pc_dataset *dataset, const pc_key_list *keys) {
    for (size_t done = 0, total = pc_key_list_count(keys); done < total; done += KEYS_AT_ONCE) {
        pc_bytes some[KEYS_AT_ONCE];
        size_t count = smaller(total - done, KEYS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            some[i] = pc_key_list_at(keys, done + i);
        TRY(pc_delete(dataset, some, count, NULL));
    }
    return ST_OK;
}

/* The daemon's go first. A push that has read them by then holds the lock for which this one waits. */
status_t sharing_retract(pc_dataset *dataset, const pc_key_list *keys) {
    bool was_expected = dataset->removes_everywhere;
    dataset->removes_everywhere = true;
    status_t status = delete_here(dataset, keys);
    dataset->removes_everywhere = was_expected;
    TRY(status);
    if (!dataset->is_shared || dataset->options.draft || !pc_key_list_count(keys))
        return ST_OK;
    pc_key_list *none;
    TRY(pc_key_list_new(&none));
    status = sharing_push(dataset, &(struct push){.keys = none, .removed = keys});
    pc_key_list_free(none);
    return status;
}
