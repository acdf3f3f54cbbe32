/* A small zip archive as NumPy and torch write it, unpacked in memory. */
#pragma once

#include "held_array.h"

enum { ZIP_MAX_MEMBERS = 64 };

/* Starts zeroed, and can be filled again and again. */
struct zip {
    size_t count;
    struct slice names[ZIP_MAX_MEMBERS];        /* distinct, and UTF-8 without a zero byte */
    struct held_array members[ZIP_MAX_MEMBERS]; /* each one's bytes are in its storage, and are not empty */
    struct buffer file;
};

/* False, with no cause, for a file that is large, unusual or damaged. Every checksum is checked. */
bool zip_read(struct zip *zip, const char *path);
void zip_fini(struct zip *zip);

/* Takes `size` bytes off `rest`, if it has so many. */
static inline bool take_bytes(struct slice *rest, size_t size, struct slice *taken) {
    if (size > rest->size)
        return false;
    *taken = slice_of(rest->data, size);
    *rest = slice_after(*rest, size);
    return true;
}
