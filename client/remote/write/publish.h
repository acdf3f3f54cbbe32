/* Commits uploaded shards. A writer holds its records against the newest commit and creates the next one, and
 * does both again if another writer was first. So each key has one record, and no writer's are lost. */
#pragma once

#include "commit_object.h"
#include "key_index.h"
#include "remote_variant.h"

enum claim {
    CLAIM_FIRST,  /* yields to a record with the same source and note, and replaces any other */
    CLAIM_FORCED, /* replaces any record */
    CLAIM_MOVED,  /* takes the place of an equal record alone */
};

/* A record, or with a size of 0 the removal of one. */
struct offer {
    struct locator at;
    struct slice key;
    enum claim claim;
    bool has_won;  /* set by publish() */
    uint64_t mark; /* the caller's */
};

struct offering {
    const struct shard_object *shards;
    size_t shard_count;
    struct offer *offers; /* sorted by digest, and no key twice */
    size_t count;
    const json_t *evidence; /* may be NULL */
    bool replaces;          /* starts a version that has these records alone */
    /* Or else they belong to this version, which is 0 for any. Either way it gets the one that they went
     * into. */
    uint64_t version;
    uint64_t number;               /* gets that of the commit */
    const struct commit *replaced; /* unless NULL, a replacement fails if the records have changed since */
};

/* ST_BUSY if the version has been replaced, and ST_BAD_VALUE if other code or state has made the remote's
 * records. */
MUST_CHECK status_t publish(const struct remote *remote, struct offering *offering);
/* That check alone, before anything is uploaded. */
MUST_CHECK status_t publish_check(const struct commit *newest, const struct offering *offering);
