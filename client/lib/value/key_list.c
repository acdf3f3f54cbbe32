#include "key_list.h"

#include <stdlib.h>

#include "record.h"

pc_status pc_key_list_new(pc_key_list **list) {
    return (*list = calloc(1, sizeof **list)) ? ST_OK : fail_memory();
}

status_t key_list_append(pc_key_list *list, struct slice key) {
    buffer_append(&list->bytes, key.data, key.size);
    TRY(buffer_status(&list->bytes));
    buffer_append(&list->ends, &list->bytes.size, sizeof(size_t));
    return buffer_status(&list->ends);
}

pc_status pc_key_list_add(pc_key_list *list, pc_bytes key) {
    TRY(record_check_key(slice_of_bytes(key)));
    return key_list_append(list, slice_of_bytes(key));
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

size_t key_list_queries(const pc_key_list *list, size_t first, size_t most, pc_query *queries) {
    size_t count = smaller(pc_key_list_count(list) - first, most);
    for (size_t i = 0; i < count; i++)
        queries[i] = (pc_query){.key = pc_key_list_at(list, first + i)};
    return count;
}

status_t key_list_sort(pc_key_list *list) {
    size_t count = pc_key_list_count(list);
    SCOPED_MEMORY pc_bytes *keys = scoped_calloc(count + 1, sizeof *keys);
    if (!keys)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        keys[i] = pc_key_list_at(list, i);
    qsort(keys, count, sizeof *keys, compare_keys);
    SCOPED_KEYS unsorted = *list;
    *list = (pc_key_list){0};
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_keys(&keys[i - 1], &keys[i]) != 0)
            TRY(key_list_append(list, slice_of_bytes(keys[i])));
    return ST_OK;
}

pc_source pc_key_list_digest(const pc_key_list *list) {
    pc_source source;
    checksum_128(buffer_slice(&list->bytes), checksum_64(buffer_slice(&list->ends), 0), source.digest);
    return source;
}

void key_list_fini(pc_key_list *list) {
    buffer_fini(&list->bytes);
    buffer_fini(&list->ends);
}

void pc_key_list_free(pc_key_list *list) {
    if (list)
        key_list_fini(list);
    free(list);
}
