/* The pieces that a cache has read. They stay until it is freed. */
#pragma once

#include "builds.h"

struct piece {
    struct piece *next;
    uint64_t digest;
    struct buffer bytes;
    size_t count;
    struct row_place {
        uint64_t key; /* its row_key_digest() */
        size_t offset;
    } *rows;
};

MUST_CHECK status_t piece_load(pc_dataset *dataset, struct piece_name name, const struct piece **piece);
/* Takes over the bytes. */
MUST_CHECK status_t piece_keep(pc_cache *cache, struct buffer *bytes, const struct piece **piece);
void piece_free_all(pc_cache *cache);

struct noted_row piece_row(const struct piece *piece, size_t index);
bool piece_find(const struct piece *piece, struct slice key, uint64_t digest, struct noted_row *row);

/* The daemon's alone. ST_MISS if it has none that is whole. */
MUST_CHECK status_t piece_read_local(pc_dataset *dataset, struct piece_name name, struct buffer *piece);
/* Brings the pieces that the remote's evidence names to this node, or those that only `evidence` names to the
 * remote. */
MUST_CHECK status_t pieces_pull(pc_dataset *dataset);
struct remote;
MUST_CHECK status_t pieces_push(pc_dataset *local, const struct remote *remote, const json_t *evidence,
                                const json_t *published);
