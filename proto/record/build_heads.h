/* A variant's builds, as its evidence has them under "builds": a head for each tag. A head names pieces,
 * which hold the build's inputs and its rows. docs/internals/storage.md has both formats.
 *
 * Heads are only ever joined, in the daemon, in a remote and from packs, so no writer loses another's. */
#pragma once

#include <jansson.h>

#include "bytes.h"

#define BUILDS_KEY "builds"

enum { MAX_SHARDS = 1000000 };

/* A piece never changes, and is named after its contents. */
struct piece_name {
    uint64_t digest, size;
    uint64_t first; /* the digest of its first row's key */
};

struct piece_name piece_name_read(const char *text);
json_t *piece_name_write(struct piece_name name);
uint64_t piece_digest(struct slice bytes);

/* How many shards have not ended. */
uint64_t head_lacking(const json_t *head);
/* The sum of a field of its parts. */
uint64_t head_sum(const json_t *head, const char *field);

static inline bool head_is_dropped(const json_t *head) {
    return json_is_true(json_object_get(head, "is_dropped"));
}

static inline bool head_is_finished(const json_t *head) {
    return !head_is_dropped(head) && !head_lacking(head) && !head_sum(head, "bad");
}

/* Itself, or the finished one that it is to replace, or NULL. */
static inline const json_t *head_last_finished(const json_t *head) {
    return head_is_finished(head) ? head : json_object_get(head, "earlier");
}

/* What takes the place of a build that is dropped. */
json_t *head_dropped(const json_t *head);
/* A time that is later than the head's stamp. */
uint64_t head_next_stamp(const json_t *head);

/* Adds the other's builds to the evidence. Either may be NULL. */
MUST_CHECK status_t heads_join(json_t *evidence, const json_t *other);
/* Removes those that were last changed before this Unix time in microseconds. */
void heads_forget_before(json_t *evidence, uint64_t time);
/* The set of the names of all their pieces, for the caller to release. NULL without memory. */
json_t *heads_pieces(const json_t *evidence);
