/* Many keys in two allocations. */
#include <stdlib.h>

#include "dataset.h"
#include "record.h"

struct pc_key_list {
    struct buffer bytes;
    struct buffer ends; /* a size_t for each key */
};

pc_status pc_key_list_new(pc_key_list **list) {
    return (*list = calloc(1, sizeof **list)) ? ST_OK : fail_memory();
}

pc_status pc_key_list_add(pc_key_list *list, pc_bytes key) {
    TRY(record_check_key(slice_of_bytes(key)));
    buffer_append(&list->bytes, key.data, key.size);
    TRY(buffer_status(&list->bytes));
    buffer_append(&list->ends, &list->bytes.size, sizeof(size_t));
    return buffer_status(&list->ends);
}

size_t pc_key_list_count(const pc_key_list *list) {
    return list->ends.size / sizeof(size_t);
}

pc_bytes pc_key_list_at(const pc_key_list *list, size_t index) {
    const size_t *ends = (const size_t *)list->ends.data;
    size_t start = index ? ends[index - 1] : 0;
    return (pc_bytes){list->bytes.data + start, ends[index] - start};
}

static int compare_keys(const void *first, const void *second) {
    return slice_compare(slice_of_bytes(*(const pc_bytes *)first), slice_of_bytes(*(const pc_bytes *)second));
}

status_t key_list_sort(pc_key_list *list) {
    size_t count = pc_key_list_count(list);
    pc_bytes *keys = calloc(count + 1, sizeof *keys);
    if (!keys)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        keys[i] = pc_key_list_at(list, i);
    qsort(keys, count, sizeof *keys, compare_keys);
    pc_key_list sorted = {0};
    status_t status = ST_OK;
    for (size_t i = 0; i < count && status == ST_OK; i++)
        if (i == 0 || compare_keys(&keys[i - 1], &keys[i]) != 0)
            status = pc_key_list_add(&sorted, keys[i]);
    free(keys);
    buffer_fini(&list->bytes);
    buffer_fini(&list->ends);
    *list = sorted;
    return status;
}

void key_list_clear(pc_key_list *list) {
    list->bytes.size = list->ends.size = 0;
}

pc_source pc_key_list_digest(const pc_key_list *list) {
    pc_source source;
    checksum_128(buffer_slice(&list->bytes), checksum_64(buffer_slice(&list->ends), 0), source.digest);
    return source;
}

void pc_key_list_free(pc_key_list *list) {
    if (!list)
        return;
    buffer_fini(&list->bytes);
    buffer_fini(&list->ends);
    free(list);
}
