#include "items.h"

enum { OUTDATED_PREFIX = 20 };

void footer_append(struct buffer *footer, const struct footer_item *item) {
    uint32_t prefix[] = {item->offset, (uint32_t)item->note.size};
    buffer_append(footer, prefix, sizeof prefix);
    buffer_append(footer, item->head.start, item->head.head_size);
    buffer_append(footer, item->note.data, item->note.size);
}

size_t footer_item_size(struct slice start) {
    struct record head;
    return start.size >= FOOTER_ITEM_PREFIX && record_locate(slice_after(start, FOOTER_ITEM_PREFIX), &head)
               ? FOOTER_ITEM_PREFIX + head.head_size + load_le(start.data + 4, 4)
               : 0;
}

bool footer_next(struct slice *rest, uint64_t seed, struct footer_item *item) {
    size_t size = footer_item_size(*rest);
    if (!size || size > rest->size ||
        !record_open_head(slice_after(*rest, FOOTER_ITEM_PREFIX), seed, &item->head))
        return false;
    item->offset = (uint32_t)load_le(rest->data, 4);
    item->note = slice_after(slice_of(rest->data, size), FOOTER_ITEM_PREFIX + item->head.head_size);
    *rest = slice_after(*rest, size);
    return true;
}

void outdated_append(struct buffer *list, struct outdated record) {
    uint64_t prefix[] = {record.source, record.checksum, record.key.size};
    buffer_append(list, prefix, OUTDATED_PREFIX);
    buffer_append(list, record.key.data, record.key.size);
}

bool outdated_next(struct slice *rest, struct outdated *record) {
    size_t size = rest->size < OUTDATED_PREFIX ? 0 : load_le(rest->data + 16, 4);
    if (size == 0 || size > rest->size - OUTDATED_PREFIX)
        return false;
    *record = (struct outdated){slice_of(rest->data + OUTDATED_PREFIX, size), load_le(rest->data, 8),
                                load_le(rest->data + 8, 8)};
    *rest = slice_after(*rest, OUTDATED_PREFIX + size);
    return true;
}
