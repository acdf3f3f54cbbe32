/* The readers and writers of other tools' files. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

/* Where a reader of files puts what it finds. A reader skips a bad entry and goes on; it fails only if it
 * cannot go on, with a message that does not repeat its own path. */
struct sink {
    /* `place` is a file, perhaps with a line. */
    status_t (*take)(struct sink *sink, const char *place, struct slice key, const pc_value *value);
    /* The cause is this thread's message. `key` may be empty. */
    void (*skip)(struct sink *sink, const char *place, struct slice key);
    /* Something that the user should know of how a file was understood. */
    void (*remark)(struct sink *sink, const char *place, const char *text);
    /* Stores a dictionary's symbols, a line for each ID, beside the entries. NULL if nothing is stored. */
    status_t (*keep_dictionary)(struct sink *sink, struct slice symbols);

    /* A reader may set this for the entries that it gives next, and resets it to NULL before it returns. */
    const pc_source *source;

    /* From --root, --tsv and --dict. Each may be NULL. */
    const char *root, *tsv, *dictionary;
};

typedef status_t file_reader(struct sink *sink, const char *path);

/* Takes the array if reading it gave ST_OK, and else skips the entry. */
MUST_CHECK static inline status_t sink_take_or_skip(struct sink *sink, const char *place, struct slice key,
                                                    status_t read, const pc_array *array) {
    if (read == ST_OK)
        return sink->take(sink, place, key, &(pc_value){.kind = PC_ARRAY, .as.array = *array});
    sink->skip(sink, place, key);
    return ST_OK;
}

file_reader kaldi_ark_read;
/* Lines of a key and a reference: Kaldi's scp, and ESPnet's lists of .npy files. */
file_reader scp_read;
/* Lines of a key and integers. */
file_reader text_int_read;
file_reader espnet_json_read;
/* `path` is the .idx or the .bin. */
file_reader fairseq_index_read;
file_reader fairseq_labels_read;
file_reader safetensors_read;
/* A folder of .npy, .npz and .pt files, or one of them. The second leaves Coqui's file names as they are. */
file_reader folder_read, folder_read_plainly;

/* What a writer is given: one array from each record. */
struct arrays {
    /* Calls `visit` with every record's array, in the same order each time, until it fails. */
    status_t (*each)(struct arrays *arrays,
                     status_t (*visit)(void *context, struct slice key, const pc_array *array),
                     void *context);
};

/* What it writes appears whole or not at all. */
typedef status_t file_writer(struct arrays *arrays, const char *path);

/* Writes the .ark and the .scp, whichever of the two `path` names. */
file_writer kaldi_ark_write;
file_writer safetensors_write;
file_writer folder_write;
