#include "message.h"

#include <msgpack.h>
#include <stdlib.h>

#include "msgpack_items.h"

static const uint8_t magic[4] = {'P', 'H', 'C', 'F'};

enum field_type { FIELD_UINT, FIELD_BOOL, FIELD_TEXT, FIELD_BINARY, FIELD_TEXTS, FIELD_BINARIES };

static const struct field {
    struct slice name;
    enum field_type type;
    size_t offset;
} fields[] = {
#define X(name, type) \
    {{(const uint8_t *)#name, sizeof #name - 1}, FIELD_##type, offsetof(struct message, name)},
    MESSAGE_FIELDS(X)
#undef X
};

enum { MAX_MESSAGE_ITEMS = 4 * MAX_BATCH, MAX_MESSAGE_DEPTH = 8 };

static bool field_is_set(const struct field *field, const struct message *message) {
    const void *value = (const char *)message + field->offset;
    switch (field->type) {
    case FIELD_UINT:
        return *(const uint64_t *)value != 0;
    case FIELD_BOOL:
        return *(const bool *)value;
    case FIELD_TEXT:
    case FIELD_BINARY:
        return ((const struct slice *)value)->size != 0;
    default:
        return ((const struct slices *)value)->count != 0;
    }
}

static void pack_slice(msgpack_packer *packer, bool is_text, struct slice slice) {
    (is_text ? msgpack_pack_str_with_body : msgpack_pack_bin_with_body)(packer, slice.data, slice.size);
}

static void pack_field(msgpack_packer *packer, const struct field *field, const struct message *message) {
    const void *value = (const char *)message + field->offset;
    pack_slice(packer, true, field->name);
    if (field->type == FIELD_UINT) {
        msgpack_pack_uint64(packer, *(const uint64_t *)value);
    } else if (field->type == FIELD_BOOL) {
        msgpack_pack_true(packer);
    } else if (field->type == FIELD_TEXT || field->type == FIELD_BINARY) {
        pack_slice(packer, field->type == FIELD_TEXT, *(const struct slice *)value);
    } else {
        const struct slices *list = value;
        msgpack_pack_array(packer, list->count);
        for (size_t i = 0; i < list->count; i++)
            pack_slice(packer, field->type == FIELD_TEXTS, list->items[i]);
    }
}

status_t frame_encode(struct buffer *out, const struct message *message) {
    size_t start = out->size;
    buffer_extend(out, FRAME_PREFIX_SIZE);
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, msgpack_item_write);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        count += field_is_set(&fields[i], message);
    msgpack_pack_map(&packer, count);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (field_is_set(&fields[i], message))
            pack_field(&packer, &fields[i], message);
    TRY(buffer_status(out));
    uint8_t *prefix = out->data + start;
    memcpy(prefix, magic, sizeof magic);
    store_le(prefix + 4, out->size - start - FRAME_PREFIX_SIZE, 4);
    store_le(prefix + 8, message->attachment.size, 8);
    return ST_OK;
}

status_t frame_init(struct frame *frame, const uint8_t prefix[FRAME_PREFIX_SIZE], size_t max_attachment) {
    *frame =
        (struct frame){.message_size = load_le(prefix + 4, 4), .attachment_size = load_le(prefix + 8, 8)};
    if (memcmp(prefix, magic, sizeof magic) != 0)
        return fail(ST_PROTOCOL, "not a phonocache frame");
    if (frame->message_size == 0 || frame->message_size > MAX_MESSAGE_SIZE)
        return fail(ST_PROTOCOL, "a message of %zu bytes; it must have 1 to %zu", frame->message_size,
                    MAX_MESSAGE_SIZE);
    if (frame->attachment_size > max_attachment)
        return fail(ST_PROTOCOL, "an attachment of %zu bytes; the limit is %zu", frame->attachment_size,
                    max_attachment);
    return ST_OK;
}

static status_t wrong_type(const struct field *field) {
    return fail(ST_PROTOCOL, "the field \"%s\" has the wrong type", (const char *)field->name.data);
}

static status_t unpack_list(struct frame *frame, const struct field *field, size_t count, struct slice *rest,
                            struct slices *list) {
    if (count > MAX_BATCH)
        return fail(ST_PROTOCOL, "a batch of %zu keys; the limit is %d", count, MAX_BATCH);
    /* This serves later lists too, as each item takes a byte at least. */
    if (!frame->items &&
        !(frame->items = malloc(smaller(rest->size + 1, MAX_MESSAGE_ITEMS) * sizeof *frame->items)))
        return fail_memory();
    *list = (struct slices){frame->items + frame->item_count, count};
    for (size_t i = 0; i < count; i++) {
        struct msgpack_item item;
        if (!msgpack_item_next(rest, &item) ||
            item.type != (field->type == FIELD_TEXTS ? ITEM_STRING : ITEM_BINARY))
            return wrong_type(field);
        frame->items[frame->item_count++] = item.bytes;
    }
    return ST_OK;
}

static status_t unpack_field(struct frame *frame, const struct field *field, struct slice *rest) {
    static const enum msgpack_item_type expected[] = {
        [FIELD_UINT] = ITEM_UNSIGNED, [FIELD_BOOL] = ITEM_BOOL,   [FIELD_TEXT] = ITEM_STRING,
        [FIELD_BINARY] = ITEM_BINARY, [FIELD_TEXTS] = ITEM_ARRAY, [FIELD_BINARIES] = ITEM_ARRAY};
    void *value = (char *)&frame->message + field->offset;
    struct msgpack_item item;
    if (!msgpack_item_next(rest, &item) || item.type != expected[field->type])
        return wrong_type(field);
    if (item.type == ITEM_ARRAY)
        return unpack_list(frame, field, item.number, rest, value);
    if (item.type == ITEM_UNSIGNED)
        *(uint64_t *)value = item.number;
    else if (item.type == ITEM_BOOL)
        *(bool *)value = item.number;
    else
        *(struct slice *)value = item.bytes;
    return ST_OK;
}

/* Takes a key of the map off `rest`. NULL if it names no known field. */
static const struct field *take_key(struct slice *rest) {
    struct slice start = *rest;
    struct msgpack_item key;
    if (msgpack_item_next(rest, &key) && key.type == ITEM_STRING)
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            if (slice_equal(fields[i].name, key.bytes))
                return &fields[i];
    *rest = start;
    msgpack_item_skip(rest);
    return NULL;
}

status_t frame_decode(struct frame *frame) {
    struct slice rest = slice_of(frame->body, frame->message_size);
    if (!msgpack_items_within(rest, MAX_MESSAGE_ITEMS, MAX_MESSAGE_DEPTH))
        return fail(
            ST_PROTOCOL,
            "the message is not one msgpack object with UTF-8 strings, at most %d items and %d levels",
            MAX_MESSAGE_ITEMS, MAX_MESSAGE_DEPTH);
    struct msgpack_item root;
    if (!msgpack_item_next(&rest, &root) || root.type != ITEM_MAP)
        return fail(ST_PROTOCOL, "the message is not a map");
    frame->message.attachment = slice_of(frame->body + frame->message_size, frame->attachment_size);
    for (size_t i = 0; i < root.number; i++) {
        const struct field *field = take_key(&rest);
        if (field)
            TRY(unpack_field(frame, field, &rest));
        else
            msgpack_item_skip(&rest);
    }
    return ST_OK;
}

void frame_fini(struct frame *frame) {
    free(frame->items);
    free(frame->body);
    *frame = (struct frame){0};
}
