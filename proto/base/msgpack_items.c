#include "msgpack_items.h"

#include <limits.h>

#include "text.h"

static bool take_number(struct slice *rest, size_t width, uint64_t *number) {
    if (rest->size < width)
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | rest->data[i];
    *rest = slice_after(*rest, width);
    return true;
}

/* Finishes an item whose length or count is in item->number. */
static bool take_contents(struct slice *rest, enum msgpack_item_type type, struct msgpack_item *item) {
    item->type = type;
    if (type == ITEM_EXTENSION) {
        uint64_t extension;
        if (!take_number(rest, 1, &extension))
            return false;
        item->extension = (uint8_t)extension;
    }
    if (item->number > rest->size)
        return false;
    if (type != ITEM_ARRAY && type != ITEM_MAP) {
        item->bytes = slice_of(rest->data, item->number);
        *rest = slice_after(*rest, item->number);
    }
    return true;
}

static bool take_sized(struct slice *rest, enum msgpack_item_type type, size_t width,
                       struct msgpack_item *item) {
    return take_number(rest, width, &item->number) && take_contents(rest, type, item);
}

static bool take_signed(struct slice *rest, size_t width, struct msgpack_item *item) {
    if (!take_number(rest, width, &item->number))
        return false;
    uint64_t sign = 1ULL << (8 * width - 1) % 64;
    item->type = item->number & sign ? ITEM_NEGATIVE : ITEM_UNSIGNED;
    item->number = (item->number ^ sign) - sign;
    return true;
}

static bool take_float(struct slice *rest, size_t width, struct msgpack_item *item) {
    if (!take_number(rest, width, &item->number))
        return false;
    float narrow;
    memcpy(&narrow, &item->number, sizeof narrow);
    memcpy(&item->real, &item->number, sizeof item->real);
    if (width == sizeof narrow)
        item->real = narrow;
    item->type = ITEM_FLOAT;
    return true;
}

bool msgpack_item_next(struct slice *rest, struct msgpack_item *item) {
    uint64_t tag;
    if (!take_number(rest, 1, &tag))
        return false;
    *item = (struct msgpack_item){.type = ITEM_UNSIGNED, .number = tag};
    if (tag < 0x80)
        return true;
    if (tag < 0xa0) {
        item->number = tag & 0x0f;
        return take_contents(rest, tag < 0x90 ? ITEM_MAP : ITEM_ARRAY, item);
    }
    if (tag < 0xc0) {
        item->number = tag & 0x1f;
        return take_contents(rest, ITEM_STRING, item);
    }
    if (tag < 0xc4) {
        item->type = tag == 0xc0 ? ITEM_NIL : ITEM_BOOL;
        item->number = tag & 1;
        return tag != 0xc1;
    }
    if (tag < 0xc7)
        return take_sized(rest, ITEM_BINARY, 1UL << (tag - 0xc4), item);
    if (tag < 0xca)
        return take_sized(rest, ITEM_EXTENSION, 1UL << (tag - 0xc7), item);
    if (tag < 0xcc)
        return take_float(rest, 4UL << (tag - 0xca), item);
    if (tag < 0xd0)
        return take_number(rest, 1UL << (tag - 0xcc), &item->number);
    if (tag < 0xd4)
        return take_signed(rest, 1UL << (tag - 0xd0), item);
    if (tag < 0xd9) {
        item->number = 1UL << (tag - 0xd4);
        return take_contents(rest, ITEM_EXTENSION, item);
    }
    if (tag < 0xdc)
        return take_sized(rest, ITEM_STRING, 1UL << (tag - 0xd9), item);
    if (tag < 0xe0)
        return take_sized(rest, tag < 0xde ? ITEM_ARRAY : ITEM_MAP, 2UL << (tag & 1), item);
    item->type = ITEM_NEGATIVE;
    item->number = tag - 0x100;
    return true;
}

static bool skip(struct slice *rest, size_t *items_left, unsigned depth_left) {
    struct msgpack_item item;
    if ((*items_left)-- == 0 || !msgpack_item_next(rest, &item))
        return false;
    if (item.type != ITEM_ARRAY && item.type != ITEM_MAP)
        return item.type != ITEM_STRING || utf8_valid(item.bytes);
    if (depth_left == 0)
        return false;
    for (uint64_t left = item.type == ITEM_MAP ? 2 * item.number : item.number; left; left--)
        if (!skip(rest, items_left, depth_left - 1))
            return false;
    return true;
}

bool msgpack_items_within(struct slice bytes, size_t max_items, unsigned max_depth) {
    return skip(&bytes, &max_items, max_depth) && bytes.size == 0;
}

bool msgpack_item_skip(struct slice *rest) {
    return skip(rest, &(size_t){SIZE_MAX}, UINT_MAX);
}

int msgpack_item_write(void *buffer, const char *data, size_t size) {
    buffer_append(buffer, data, size);
    return 0;
}
