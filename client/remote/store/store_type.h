/* What a kind of store has to do: five operations on named objects. A name is a folder, a slash and hex
 * digits. An object's bytes pass through a file of the caller's, from its start.
 *
 * ST_UNAVAILABLE means that the store gave no good answer in time, and ST_DENIED that it refused. */
#pragma once

#include "patience.h"

struct store {
    const struct store_type *type;
    const char *url;
    const char *home; /* this user's private folder on this node */
    const char *python;
    char *const *environment; /* the S3 helper's */
    struct patience patience;
    bool gives_way; /* reads are not even tried during an outage */
};

struct listed {
    char name[48]; /* without its folder */
    uint64_t size;
    uint64_t modified; /* in Unix time */
};

struct store_type {
    /* ST_MISS if there is no such object. With a `size` of 0 it gives all. It may give less than was asked
     * for, and leaves the file's position behind that. */
    status_t (*get)(const struct store *store, const char *name, uint64_t offset, uint64_t size, int fd);
    status_t (*put)(const struct store *store, const char *name, int fd);
    /* As put, but ST_BUSY if the name is taken, perhaps by this very call's first attempt. */
    status_t (*create)(const struct store *store, const char *name, int fd);
    /* Appends what starts with `prefix`, with store_add_listed(). With `only_first`, any one of them is
     * enough. */
    status_t (*list)(const struct store *store, const char *folder, const char *prefix, bool only_first,
                     struct buffer *listing);
    status_t (*delete)(const struct store *store, const char *name);
};

extern const struct store_type store_directory, store_s3;

/* Passes over a name that is none of ours. */
static inline void store_add_listed(struct buffer *listing, const char *name, uint64_t size,
                                    uint64_t modified) {
    struct listed listed = {.size = size, .modified = modified};
    size_t length = strlen(name);
    if (length == 0 || length >= sizeof listed.name || strspn(name, "0123456789abcdef") != length)
        return;
    memcpy(listed.name, name, length);
    buffer_append(listing, &listed, sizeof listed);
}
