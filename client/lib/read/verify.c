#include "refresh.h"

pc_status pc_verify(pc_dataset *dataset, void (*bad)(void *context, pc_bytes key), void *context,
                    uint64_t *checked) {
    *checked = 0;
    struct call last = {0};
    status_t status = dataset_attach(dataset, EFFORT_PERSIST);
    for (bool more = true; more && status == ST_OK;) {
        struct call call = {.request = {.op = OP_VERIFY, .cursor = call_reply(&last)->cursor}};
        status = dataset_call(dataset, &call);
        const struct message *reply = call_reply(&call);
        for (size_t i = 0; i < reply->keys.count; i++)
            bad(context, bytes_of_slice(reply->keys.items[i]));
        *checked += reply->count;
        more = reply->cursor.size > 0;
        answer_fini(&last.answer);
        last.answer = call.answer;
    }
    answer_fini(&last.answer);
    return dataset_blame(dataset, NO_SLICE, status);
}
