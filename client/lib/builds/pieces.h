/* The pieces that a cache has read. They stay until it is freed. */
#pragma once

#include "builds.h"
#include "process.h"

struct piece {
    struct owned owned;
    uint64_t digest;
    struct buffer bytes;
    size_t count;
    struct row_place {
        uint64_t key; /* its row_key_digest() */
        size_t offset;
    } *rows;
};

MUST_CHECK status_t piece_load(pc_dataset *dataset, struct piece_name name, const struct piece **piece);

bool piece_find(const struct piece *piece, struct slice key, uint64_t digest, struct noted_row *row);

/* Brings the pieces that the remote's evidence names to this node, or those that only `evidence` names to the
 * remote. */
MUST_CHECK status_t pieces_pull(pc_dataset *dataset);
struct remote;
MUST_CHECK status_t pieces_push(pc_dataset *local, const struct remote *remote, const json_t *evidence,
                                const json_t *published);
