/* The library's calls on a remote, for this project's own programs. This header is not installed. Each call
 * needs a cache with a remote, unless it says otherwise. */
#pragma once

#include <jansson.h>

#include "bytes.h"
#include "phonocache.h"

/* ---- The remote as a whole ---- */

/* The variants of "name" or "name@3fa2", or with NULL all, that have records there; sorted, for the caller to
 * release. Each has "name", "fingerprint", "config", "records", "bytes", "commits", "fetched_bytes" and
 * "evidence". Without a remote the list is empty. With `is_optional`, one that is down gives a warning and
 * what this node remembers. */
MUST_CHECK status_t sharing_list(pc_cache *cache, const char *address, bool is_optional, json_t **variants);

/* The variants that have results waiting to be published, as "name" and "config". */
MUST_CHECK status_t sharing_list_queued(pc_cache *cache, json_t **variants);

struct sweep_counts {
    uint64_t objects, bytes, joined_shards;
};

MUST_CHECK status_t sharing_collect(pc_cache *cache, double age_seconds, bool is_dry,
                                    struct sweep_counts *counts);

/* For a caller that fails without the cache's remote, and then gives the cause. No warning gives it first. */
void sharing_require(pc_cache *cache);

/* ---- One handle. These do nothing without a remote. ---- */

/* Makes the handle one that knows of no remote. Call it before the first read. */
void sharing_keep_local(pc_dataset *dataset);
/* The caller publishes what it stores and the removal of what it deletes, unless it dies. So the publisher in
 * the background is in no hurry while this handle lasts, and pc_delete() does not warn. */
MUST_CHECK status_t sharing_begin_build(pc_dataset *dataset);
/* Reads pass over the remote's records that have no trace. */
void sharing_take_only_traced(pc_dataset *dataset);
/* While it is set, reads find the remote's records alone. */
void sharing_pass_over_daemon(pc_dataset *dataset, bool passes);
/* Looks for later commits of this job's version. Trouble is only a warning. */
MUST_CHECK status_t sharing_look(pc_dataset *dataset);
/* While it is set, this thread's counts and listings share one look at each remote dataset, so they agree
 * with each other. Gives what it was. */
bool sharing_look_once(bool once);

/* The version that this process keeps to; 0 if there is none yet. A worker can be given it before its first
 * read. */
uint64_t sharing_version(const pc_dataset *dataset);
void sharing_keep_version(pc_dataset *dataset, uint64_t version);
/* Moves this process on to the newest version. */
MUST_CHECK status_t sharing_renew(pc_dataset *dataset);

/* The remote's record, and the note that release 0.2.0 published with it, which may be empty. `record` may be
 * NULL, and then `note` too. ST_MISS if there is none, or if the remote is down. */
MUST_CHECK status_t sharing_get(pc_dataset *dataset, pc_query query, pc_record **record, struct buffer *note);

/* ---- Transfers ---- */

struct transfer {
    /* May be NULL. It is called often, on the caller's thread. */
    void (*progress)(void *context, uint64_t records, uint64_t total, uint64_t bytes);
    void *context;
    uint64_t records, bytes; /* that were moved */
    uint64_t kept;           /* records that were there already */
};

struct push {
    struct transfer transfer;
    const pc_key_list *keys;           /* NULL for all that the daemon has */
    const pc_key_list *removed;        /* may be NULL */
    const uint64_t *removed_checksums; /* may be NULL; a record with another stays, unless this is 0 */
    const json_t *evidence;            /* may be NULL */
    bool only_results;                 /* those that wait to be published; the damaged ones are passed over */
    bool prunes;                       /* a replacement may lack keys that the remote has */
    bool replaces;                     /* the remote's version, in one step */
    bool corrects; /* a record with another value takes the place of the remote's, even for the same source */
};

/* After the others are published, ST_BAD_VALUE tells of values that were put here and differ from the
 * remote's. */
MUST_CHECK status_t sharing_push(pc_dataset *dataset, struct push *push);
/* As pc_rebuild_commit(), but the draft first replaces the remote's version. */
MUST_CHECK status_t sharing_commit_rebuild(pc_dataset *draft, const char *note, struct push *push);
MUST_CHECK status_t sharing_pull(pc_dataset *dataset, struct transfer *transfer);
/* Drops these records from this node and, if the handle has one, from the remote. With `only_own`, another
 * node's record of the same key stays. */
MUST_CHECK status_t sharing_retract(pc_dataset *dataset, const pc_key_list *keys, bool only_own);
/* Drops the variant from the remote and from this node. Other nodes drop theirs when they next open it. */
MUST_CHECK status_t sharing_flush(pc_dataset *dataset);

/* ST_DENIED if this user may not drop or replace the variant that the daemon has so described. */
MUST_CHECK status_t sharing_check_owner(const json_t *entry);

/* Calls `publish`, which pushes the results that wait on this node, or gives ST_MISS if it can push none.
 * With `lingers` it is the node's publisher: it gathers them into larger commits, rides out a remote that is
 * down, and ends once no more come. */
MUST_CHECK status_t sharing_publish_results(pc_dataset *dataset, bool lingers,
                                            status_t (*publish)(void *context), void *context);

/* ---- Streaming ---- */

/* The shards of one commit. */
struct layout;

struct layout_facts {
    uint64_t commit;
    uint64_t digest;      /* equal for equal layouts */
    uint64_t room;        /* that this node has for fetched data; 0 if it is not limited by max-size */
    uint64_t own_records; /* that this node's daemon has */
    size_t shard_count;
};

/* A `commit` of 0 is the newest. Without a remote it gives NULL. */
MUST_CHECK status_t layout_new(pc_dataset *dataset, uint64_t commit, struct layout **layout,
                               struct layout_facts *facts);
void layout_shard(const struct layout *layout, size_t index, int64_t *records, int64_t *bytes);
/* Adds the keys of these shards. Their records are then found without the tables, for a while. */
MUST_CHECK status_t layout_add_keys(struct layout *layout, const int64_t *shards, size_t count,
                                    pc_key_list *keys);
/* Gives each key's shard, or -1. */
MUST_CHECK status_t layout_locate(struct layout *layout, const pc_key_list *keys, int32_t *shards);
void layout_free(struct layout *layout);

/* Fetches the shards of these keys in the background, in place of others if need be, and keeps them from
 * eviction. It never fails for want of the remote: the reads say what is wrong. The keys have to outlast it.
 */
struct hold;
MUST_CHECK status_t hold_new(pc_dataset *dataset, const pc_key_list *keys, struct hold **hold);
MUST_CHECK status_t hold_wait(struct hold *hold);
void hold_free(struct hold *hold);
