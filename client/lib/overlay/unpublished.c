#include "unpublished.h"

#include "refresh.h"

/* The longest keys still fit one message. */
#define KEY_BYTES_AT_ONCE MIB

status_t marked_keys_add(struct marked_keys *marked, struct slice key, uint64_t mark) {
    buffer_append(&marked->marks, &mark, sizeof mark);
    TRY(buffer_status(&marked->marks));
    return pc_key_list_add(&marked->keys, bytes_of_slice(key));
}

void marked_keys_fini(struct marked_keys *marked) {
    key_list_fini(&marked->keys);
    buffer_fini(&marked->marks);
}

/* As many as make one request, from `first` on. */
static struct slices take_keys(const pc_key_list *keys, size_t first, struct buffer *room) {
    room->size = 0;
    for (size_t i = first, bytes = 0;
         i < smaller(pc_key_list_count(keys), first + MAX_BATCH) && bytes < KEY_BYTES_AT_ONCE; i++) {
        struct slice key = slice_of_bytes(pc_key_list_at(keys, i));
        buffer_append(room, &key, sizeof key);
        bytes += key.size;
    }
    return (struct slices){(struct slice *)room->data, room->size / sizeof(struct slice)};
}

/* `cursor` gets where the next page begins. */
static status_t add_page(pc_dataset *local, struct message request, struct marked_keys *marked,
                         struct buffer *cursor) {
    SCOPED_CALL call = {.request = request};
    status_t status = dataset_call(local, &call);
    TRY(status == ST_NO_DATASET ? ST_OK : status);
    const struct message *reply = call_reply(&call);
    for (size_t i = 0; i < smaller(reply->keys.count, reply->marks.size / 8); i++)
        TRY(marked_keys_add(marked, reply->keys.items[i], load_le(reply->marks.data + 8 * i, 8)));
    cursor->size = 0;
    buffer_append(cursor, reply->cursor.data, reply->cursor.size);
    return buffer_status(cursor);
}

status_t unpublished_list(pc_dataset *local, const pc_key_list *keys, bool only_results,
                          struct marked_keys *marked) {
    SCOPED_BUFFER room = {0};
    SCOPED_BUFFER cursor = {0};
    struct message request = {.op = OP_MARKS, .all = !only_results};
    for (size_t done = 0; !keys || done < pc_key_list_count(keys); done += request.keys.count) {
        request.keys = keys ? take_keys(keys, done, &room) : request.keys;
        request.cursor = buffer_slice(&cursor);
        TRY(buffer_status(&room));
        TRY(add_page(local, request, marked, &cursor));
        if (!keys && !cursor.size)
            break;
    }
    return ST_OK;
}

status_t unpublished_clear(pc_dataset *local, const struct marked_keys *marked, size_t *missed) {
    SCOPED_BUFFER room = {0};
    for (size_t done = 0; done < pc_key_list_count(&marked->keys);) {
        SCOPED_CALL call = {.request = {.op = OP_UNMARK, .keys = take_keys(&marked->keys, done, &room)}};
        size_t count = call.request.keys.count;
        call.request.marks = slice_of(marked->marks.data + 8 * done, 8 * count);
        TRY(buffer_status(&room));
        status_t status = dataset_call(local, &call);
        /* Someone who may only read has published them all the same. */
        if (status != ST_OK)
            return status == ST_DENIED || status == ST_NO_DATASET ? ST_OK : status;
        struct slice outcomes = call_reply(&call)->outcomes;
        for (size_t i = 0; i < smaller(count, outcomes.size); i++)
            *missed +=
                outcomes.data[i] != OUTCOME_HIT && mark_kind(marked_keys_mark(marked, done + i)) == MARK_PUT;
        done += count;
    }
    return ST_OK;
}

bool unpublished_has(pc_dataset *dataset, pc_bytes key) {
    SCOPED_CALL call = {.request = {.op = OP_MARKS, .keys = {&(struct slice){key.data, key.size}, 1}},
                        .effort = EFFORT_OPTIONAL};
    status_t status = dataset_call(dataset, &call);
    struct slice marks = call_reply(&call)->marks;
    return status == ST_OK ? marks.size == 8 && load_le(marks.data, 8) : status != ST_NO_DATASET;
}
