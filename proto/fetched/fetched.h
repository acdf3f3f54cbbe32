/* The room that a node's copies of a remote's objects take. Clients add them, and both they and the daemon
 * evict them. They lie in ROOT/VARIANT/objects, where a file's mtime says when it came and its atime when it
 * was last used. A loader holds a shared flock() on the shards that it is about to read. */
#pragma once

#include "bytes.h"

#define DIRECTORY_FETCHED "phonocache.fetched"
#define FETCHED_OBJECTS "objects"
#define FETCHED_SHARD ".shard"
#define FETCHED_FOOTER ".footer"
#define FETCHED_INDEX ".index"
#define FETCHED_PART ".part"

/* Each may take what has not been used for long. */
enum eviction {
    EVICT_IDLE,      /* and footers, which only a look at keys or shapes needs */
    EVICT_UNHELD,    /* and then shards that no loader holds */
    EVICT_FOR_INDEX, /* those shards first, and then footers */
    EVICT_ANY,
};

struct fetched {
    int root;
    struct buffer files;
    uint64_t bytes, footer_bytes;
};

/* `path` starts at the open directory `folder`. What cannot be read counts as empty. */
struct fetched fetched_scan(int folder, const char *path, uint64_t idle_seconds);
/* Frees at least `bytes`, or gives false. Of the shards in use the newest go first, so those that came first
 * stay for good: epochs are shuffled, and any other choice would hit less. */
bool fetched_evict(struct fetched *fetched, uint64_t bytes, enum eviction reach);
void fetched_fini(struct fetched *fetched);
