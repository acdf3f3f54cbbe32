/* What one cache knows of one variant in its remote. All of its handles share that, and keep to one version.
 */
#pragma once

#include "dataset.h"
#include "hub.h"
#include "shard_list.h"
#include "sharing.h"

enum { RECENT_SHARDS = 32 };

/* Values of slate.base that are no version's. */
enum { BASE_SWAPPING = 2, BASE_FOREIGN = 4 };

struct link {
    struct link *next;
    pc_cache *cache;
    struct remote remote;
    _Atomic uint64_t version;    /* 0 while the remote has none, or has not answered */
    _Atomic bool is_met;         /* the remote has been tried */
    _Atomic bool is_final;       /* its version has been replaced, and so gets no more commits */
    _Atomic bool is_estranged;   /* and the daemon's records have been too */
    _Atomic uint64_t generation; /* of the daemon's records, as last seen */
    _Atomic bool warned_conflict, warned_publisher, warned_deletion;
    _Atomic uint64_t looks_due_ms[2], publisher_seen_ms;

    /* Under the process lock. */
    struct edition *edition; /* NULL while it is unknown */
    struct contents *recent[RECENT_SHARDS];
    size_t next_recent;
};

/* The link of an attached handle. */
MUST_CHECK status_t link_of(pc_dataset *dataset, enum effort effort, struct link **link);
/* The same, but the first call tries the remote, whose failure is only a warning. */
MUST_CHECK status_t link_meet(pc_dataset *dataset, enum effort effort, struct link **link);
void link_free_all(struct hub *hub);

/* Whether the daemon's records are of the version that this process keeps to. Ask after reading them. */
static inline bool link_trusts_daemon(const struct link *link) {
    return !link->is_estranged && (!link->version || link->version == link->remote.slate->base);
}

static inline bool dataset_trusts_daemon(const pc_dataset *dataset) {
    return !dataset->is_shared || (dataset->link && link_trusts_daemon(dataset->link));
}

/* Call before records of this generation are used. A new one may be from a rebuild that this user's slate
 * does not show, as another user's is. */
void link_see_generation(pc_dataset *dataset, uint64_t generation);

/* Fails if records that this handle stores would be another version's. */
MUST_CHECK status_t link_check_writable(pc_dataset *dataset);

struct remote link_remote(const struct link *link, enum effort effort);
/* For the caller to release; NULL while it is unknown. */
struct edition *link_edition(struct link *link);
/* Looks for later commits of its version. With `renews`, of the newest version. */
MUST_CHECK status_t link_refresh(struct link *link, enum effort effort, bool renews);
/* Whether a miss is worth a look. After the first few, a run of misses gets one a second, or fewer if they
 * can be computed. */
bool link_may_look(struct link *link, enum effort effort);
/* A fresh edition, or NULL if it has no records. A remote that is down fails only if this
 * node has never seen the variant. */
MUST_CHECK status_t link_newest(pc_dataset *dataset, struct edition **edition);

static inline bool edition_has_records(const struct edition *edition) {
    return edition && edition->commit.records;
}

/* A handle on the daemon's records alone. */
MUST_CHECK status_t link_local_handle(const struct link *link, pc_dataset **local);

/* Takes over the shard's contents, which `edition` has listed. */
void link_add_recent(struct link *link, const struct edition *edition, struct contents *contents);
/* As edition_find(), for many keys. `holders`, unless NULL, gets the recent shard of each that has one, to
 * release. */
MUST_CHECK status_t link_find(struct link *link, const struct remote *remote, struct edition *edition,
                              const pc_query *queries, size_t count, struct found *found,
                              struct contents **holders);
