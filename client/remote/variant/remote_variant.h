/* One variant in a remote, as one user on one node sees it. */
#pragma once

#include <jansson.h>

#include "files.h"
#include "identity.h"
#include "object.h"
#include "store.h"

#define DESCRIPTION_FILE "variant"

enum { VARIANT_ID_LENGTH = 2 * FINGERPRINT_LENGTH, COUNTED_SHARDS = 4080 };

/* Hints that the node's processes share about the variant, through a mapped file. */
struct counts {
    _Atomic uint64_t newest; /* the number of a commit that one of them has found */
    _Atomic uint32_t
        ranges[COUNTED_SHARDS]; /* part of a shard's tag, and how many ranges of it were fetched */
};

/* What the daemon's settings leave to fetched files. */
struct room {
    uint64_t max_size; /* 0 for no limit */
    uint64_t used, min_free, idle_seconds;
};

/* It may be copied, for a call that needs another patience. */
struct remote {
    struct store store;
    status_t (*measure)(void *context, struct room *room);
    void *context;
    uint64_t scope; /* sets apart the folders of different remotes and daemons */

    /* The rest is set by remote_init(). */
    struct identity identity;
    char id[VARIANT_ID_LENGTH + 1];
    char *config, *folder;
    struct counts *counts;
};

/* The start of the ids of a name's variants. */
struct variant_id {
    char text[VARIANT_ID_LENGTH + 1];
};

struct variant_id remote_id(const char *name, const char *fingerprint);

/* Makes the variant's folder on this node. Call remote_fini() even if this fails. */
MUST_CHECK status_t remote_init(struct remote *remote, const char *name, const char *config);
void remote_fini(struct remote *remote);
/* For an entry of names_list(): enough to read its log, and to look into its `folder`, which is not made. It
 * needs no remote_fini(). */
struct remote remote_of_listed(struct remote remote, const json_t *variant, struct path *folder);

/* The variant's name and config, as the remote and the folder hold them. */
MUST_CHECK status_t remote_describe(const struct remote *remote, struct buffer *out);
/* Replaces a small file in the folder. */
MUST_CHECK status_t remote_save(const struct remote *remote, const char *name, struct slice contents);

struct object_name {
    char text[64];
};

struct object_name remote_object_name(const struct remote *remote, struct object object);

/* Puts the remote's address before this thread's message if `status`, which comes back, is a failure. */
status_t remote_blame(const struct store *store, status_t status);
