/* Two lists: a shard's footer, and the records that a commit has outdated. Nothing here trusts its input. */
#pragma once

#include "key_index.h"

enum { FOOTER_ITEM_PREFIX = 8 };

/* One record of a shard. Its note says which files and variables it was computed from, and may be empty. */
struct footer_item {
    uint32_t offset;
    struct record head;
    struct slice note;
};

void footer_append(struct buffer *footer, const struct footer_item *item);
/* The size of the item that starts here, from FOOTER_ITEM_PREFIX and RECORD_PREFIX_SIZE bytes; 0 if there is
 * none. */
size_t footer_item_size(struct slice start);
/* Takes one off `rest`, and checks its head. */
bool footer_next(struct slice *rest, uint64_t seed, struct footer_item *item);

struct outdated {
    struct slice key;
    uint64_t source, checksum; /* as in its locator */
};

void outdated_append(struct buffer *list, struct outdated record);
bool outdated_next(struct slice *rest, struct outdated *record);
