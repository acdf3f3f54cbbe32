/* Reads the input as each of a remote's binary indexes. */
#include "fuzz.h"
#include "items.h"

static void read_segment(struct slice bytes) {
    struct segment segment;
    struct buffer again = {0};
    if (!segment_parse(bytes, &segment))
        return;
    segment_format(&segment, &again);
    if (!slice_equal(bytes, buffer_slice(&again)))
        abort();
    buffer_fini(&again);
}

static void read_piece(struct slice bytes) {
    struct locators piece = {(const struct locator *)bytes.data, bytes.size / sizeof *piece.items};
    for (size_t i = 0; i < smaller(piece.count, 8); i++)
        locators_find(locators_in_piece(piece, 3, key_digest_piece(piece.items[i].key, 3)),
                      piece.items[i].key);
}

/* Each head gets a right checksum first. */
static void read_footer(uint8_t *bytes, size_t size) {
    struct footer_item item;
    for (struct slice rest = slice_of(bytes, size);
         footer_item_size(rest) && footer_item_size(rest) <= rest.size;) {
        uint8_t *head = bytes + (size - rest.size) + FOOTER_ITEM_PREFIX;
        record_locate(slice_after(rest, FOOTER_ITEM_PREFIX), &item.head);
        store_le(head + 8,
                 checksum_64(slice_of(head + 16, item.head.head_size - 16), item.head.is_coded ? ~0ULL : 0),
                 8);
        if (!footer_next(&rest, 0, &item))
            return;
        locator_of(&item.head, item.note);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *aligned = size ? malloc(size) : NULL;
    if (!aligned)
        return 0;
    struct slice bytes = slice_of(memcpy(aligned, data, size), size);
    read_segment(bytes);
    read_piece(bytes);
    struct outdated record;
    for (struct slice rest = bytes; outdated_next(&rest, &record);)
        checksum_64(record.key, 0);
    read_footer(aligned, size);
    free(aligned);
    return 0;
}
