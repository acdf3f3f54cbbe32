/* Many keys in two allocations. */
#include <stdlib.h>

#include "public.h"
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

pc_status pc_key_list_add_all(pc_key_list *list, pc_dataset *dataset) {
    pc_keys *keys;
    TRY(pc_keys_new(dataset, &keys));
    status_t status = ST_OK;
    for (pc_bytes key; status == ST_OK && (status = pc_keys_next(keys, &key)) == ST_OK;)
        status = pc_key_list_add(list, key);
    pc_keys_free(keys);
    return status == ST_MISS ? ST_OK : status;
}

size_t pc_key_list_count(const pc_key_list *list) {
    return list->ends.size / sizeof(size_t);
}

pc_bytes pc_key_list_at(const pc_key_list *list, size_t index) {
    const size_t *ends = (const size_t *)list->ends.data;
    size_t start = index ? ends[index - 1] : 0;
    return (pc_bytes){list->bytes.data + start, ends[index] - start};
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
