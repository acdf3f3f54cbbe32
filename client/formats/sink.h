/* Where a reader of files puts what it finds. A reader skips a bad entry and goes on; it fails only if it
 * cannot go on, with a message that does not repeat its own path. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

struct sink {
    /* `place` is a file, perhaps with a line. */
    status_t (*take)(struct sink *sink, const char *place, struct slice key, const pc_value *value);
    /* The cause is this thread's message. `key` may be empty. */
    void (*skip)(struct sink *sink, const char *place, struct slice key);
    /* Something that the user should know of how a file was understood. */
    void (*remark)(struct sink *sink, const char *place, const char *text);
    /* Stores a dictionary's symbols beside the entries. NULL if nothing is stored. */
    status_t (*keep_dictionary)(struct sink *sink, struct slice symbols);

    /* A reader may set this for the entries that it gives next, and resets it to NULL before it returns. */
    const pc_source *source;

    /* From --root, --tsv and --dict. Each may be NULL. */
    const char *root, *tsv, *dictionary;
};

typedef status_t file_reader(struct sink *sink, const char *path);

/* Takes the array if reading it gave ST_OK, and else skips the entry. */
MUST_CHECK static inline status_t sink_settle(struct sink *sink, const char *place, struct slice key,
                                              status_t read, const pc_array *array) {
    if (read == ST_OK)
        return sink->take(sink, place, key, &(pc_value){.kind = PC_ARRAY, .as.array = *array});
    sink->skip(sink, place, key);
    return ST_OK;
}
