/* A pack: one variant's config, sources and records in one checksummed stream. See docs/internals/storage.md.
 */
#pragma once

#include <jansson.h>

#include "output.h"
#include "stream.h"

#define PACK_MAGIC "PHCPACK"

/* Whether a folder's entry counts as a pack. */
static inline bool pack_is_named(const char *name) {
    return name[0] != '.' && path_has_suffix(name, ".pack");
}

struct shard {
    uint64_t index, count; /* a count of 0 for a whole dataset */
    uint64_t rows;         /* a digest of all shards' rows together */
};

struct pack_writer {
    struct output output;
    uint64_t count, chain;
    bool keeps_coded;
};

/* `evidence` and `shard` may be NULL. The first records have to be the pieces of the evidence's builds, each
 * as a value of bytes. Without `keeps_coded` it gets compressed records decoded. Call
 * pack_writer_end() even if this fails. */
MUST_CHECK status_t pack_writer_begin(struct pack_writer *writer, const char *path, const char *name,
                                      const char *config, const json_t *evidence, const struct shard *shard,
                                      bool keeps_coded);
/* `entry` is as pc_entry_pack() gives it. */
MUST_CHECK status_t pack_writer_add(struct pack_writer *writer, struct slice entry);
/* As output_end(). */
MUST_CHECK status_t pack_writer_end(struct pack_writer *writer, status_t status);

struct pack_reader {
    FILE *file; /* borrowed */
    unsigned format;
    json_t *header;
    const char *name, *config, *evidence; /* the last is JSON, or empty */
    struct shard shard;
    uint64_t pieces;       /* so many of its first records are those */
    uint64_t count, chain; /* of what has been read */
    struct buffer record;
};

/* Reads the header. Call pack_reader_fini() even if this fails. */
MUST_CHECK status_t pack_reader_init(struct pack_reader *reader, FILE *file);
/* The next record, checked, as pc_entry_pack() gives it. ST_MISS at an end that vouches for all before it. */
MUST_CHECK status_t pack_reader_next(struct pack_reader *reader, struct slice *entry);
/* What the pack's end says its count and chain will come to. The file has to be seekable. */
MUST_CHECK status_t pack_reader_peek_end(const struct pack_reader *reader, uint64_t *count, uint64_t *chain);
void pack_reader_fini(struct pack_reader *reader);
