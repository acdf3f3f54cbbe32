#include "refresh.h"

static status_t verify(pc_dataset *dataset, void (*bad)(void *context, pc_bytes key), void *context,
                       uint64_t *checked) {
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    SCOPED_BUFFER cursor = {0};
    do {
        SCOPED_CALL call = {.request = {.op = OP_VERIFY, .cursor = buffer_slice(&cursor)}};
        TRY(dataset_call(dataset, &call));
        const struct message *reply = call_reply(&call);
        for (size_t i = 0; i < reply->keys.count; i++)
            bad(context, bytes_of_slice(reply->keys.items[i]));
        *checked += reply->count;
        cursor.size = 0;
        buffer_append(&cursor, reply->cursor.data, reply->cursor.size);
        TRY(buffer_status(&cursor));
    } while (cursor.size);
    return ST_OK;
}

pc_status pc_verify(pc_dataset *dataset, void (*bad)(void *context, pc_bytes key), void *context,
                    uint64_t *checked) {
    *checked = 0;
    return dataset_blame(dataset, NO_SLICE, verify(dataset, bad, context, checked));
}
