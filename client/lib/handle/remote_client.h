/* A cache's remote: where it is, where its copies go, and whether it is down. */
#pragma once

#include "call.h"
#include "json_fields.h"
#include "remote_variant.h"

struct home {
    struct path path; /* of this user's fetched files on this node */
    uint64_t scope;
};

struct remote_client {
    const struct store_type *type;
    char *url, *python;
    struct buffer variables;   /* for the programs that it starts, each with its NUL */
    struct buffer environment; /* pointers to those */
    pid_t process;             /* that has made it */
    _Atomic bool has_probed, has_told_absence;
    _Atomic(struct home *) home; /* found on first use */
    owned_list trackers;         /* one for each variant; added under the process lock */
    _Atomic bool warned;         /* that it is down */
};

/* Gives NULL if no remote is set. */
MUST_CHECK status_t remote_client_new(const pc_options *options, struct remote_client **client);
void remote_client_free(struct remote_client *client);

/* Fills in the first part of a remote. It may have to ask the daemon where its directory is. */
MUST_CHECK status_t remote_client_reach(pc_cache *cache, enum effort effort, struct remote *remote);
/* Gives a remote this effort's patience. During an outage, only EFFORT_PERSIST tries it at all. */
void remote_client_set_effort(const pc_cache *cache, enum effort effort, struct remote *remote);
/* Turns a failure into one warning. Only an interruption comes back. */
MUST_CHECK status_t remote_client_tolerate(pc_cache *cache, status_t status);

/* A remote exists once something has been published there. A mistyped one would pass for an empty one. */
bool remote_is_absent(const struct store *store);
void remote_client_tell_if_absent(pc_cache *cache, const struct store *store);
