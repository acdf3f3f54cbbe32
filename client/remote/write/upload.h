/* Writes shards and indexes. They mean nothing to a reader before a commit names them. */
#pragma once

#include "key_index.h"
#include "remote_variant.h"

enum { MAX_SHARD_RECORDS = 16384 };

/* 64 MiB, or $PHONOCACHE_SHARD_SIZE. */
MUST_CHECK status_t upload_shard_size(uint64_t *size);

/* Starts zeroed. It may write one shard after another, which spares each the cost of fresh pages. */
struct shard_writer {
    bool has_file;
    int fd;
    struct buffer unwritten, footer;
    struct shard_object shard;
};

/* Fills in all of `at` but its shard. */
MUST_CHECK status_t shard_writer_add(struct shard_writer *writer, const struct record *record,
                                     struct slice note, struct locator *at);
/* Uploads the shard unless it has no records, and begins the next. */
MUST_CHECK status_t shard_writer_upload(struct shard_writer *writer, const struct remote *remote,
                                        struct shard_object *shard);
void shard_writer_fini(struct shard_writer *writer);

/* Nothing is stored for empty contents. */
MUST_CHECK status_t upload_index(const struct remote *remote, const struct buffer *contents,
                                 struct object *object);

/* Appends the sorted locators of one piece. Several threads call it at once. */
typedef status_t piece_source(void *context, unsigned bits, size_t piece, struct buffer *out);

/* Uploads a table of at most `keys`, and `segment` with its pieces and with more bits if they need that. */
MUST_CHECK status_t upload_segment(const struct remote *remote, struct segment segment, uint64_t keys,
                                   piece_source *source, void *context, struct object *object);
