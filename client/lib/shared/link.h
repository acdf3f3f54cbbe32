/* What one cache knows of one variant in its remote. All of its handles share that, and keep to one version.
 */
#pragma once

#include "dataset.h"
#include "hub.h"
#include "shard_list.h"
#include "sharing.h"

enum { RECENT_SHARDS = 32 };

#define CONFLICT_TEXT \
    "this node's records are not of the remote's version, but were never pushed there or may not be " \
    "dropped " \
    "by you, so they are kept and not used; `phonocache push --overwrite NAME` publishes the puts among " \
    "them and drops the rest, and `phonocache flush NAME` drops them all"

struct link {
    struct link *next;
    pc_cache *cache;
    struct remote remote;
    _Atomic uint64_t version;  /* 0 while the remote has none, or has not answered */
    _Atomic bool is_met;       /* the remote has been tried */
    _Atomic bool is_final;     /* its version has been replaced, and so gets no more commits */
    _Atomic bool has_conflict; /* the daemon's records cannot be brought up to it */
    _Atomic bool creates_shared, has_found_results;
    _Atomic bool warned_conflict, warned_publisher, warned_deletion;
    _Atomic pid_t process;      /* that has last looked at the remote unasked */
    _Atomic uint64_t epoch;     /* changes with `expected` */
    _Atomic uint64_t looked_ns; /* when the last look that was answered began */
    _Atomic uint64_t look_due_ms, looks_due_ms[2], refused_until_ms, publisher_seen_ms;

    /* Under the process lock. */
    struct base expected;    /* of the daemon's records */
    struct edition *edition; /* NULL while it is unknown */
    struct contents *recent[RECENT_SHARDS];
    size_t next_recent;
};

/* The link of an attached handle. */
MUST_CHECK status_t link_of(pc_dataset *dataset, enum effort effort, struct link **link);
/* The same, but when a look is due it tries the remote, whose failure is only a warning. */
MUST_CHECK status_t link_meet(pc_dataset *dataset, enum effort effort, struct link **link);
void link_free_all(struct hub *hub);

/* A job that only hits has to look too: in each new worker, and now and then. */
static inline bool link_is_due(const struct link *link) {
    return link->process != process_id() || clock_coarse_ms() >= link->look_due_ms;
}

struct base link_expected(const struct link *link);
/* For a request that the daemon has refused, as its records lie on another base than was expected. ST_OK if
 * it is worth sending again. */
MUST_CHECK status_t link_realign(pc_dataset *dataset, const struct call *call);
/* ST_BUSY, with the reason why the daemon's records are not this job's. */
status_t link_explain(const struct link *link);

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

/* A handle on the daemon's records alone. It expects what the link does, or else `base`. */
MUST_CHECK status_t link_local_handle(struct link *link, const struct base *base, pc_dataset **local);

/* Takes over the shard's contents, which `edition` has listed. */
void link_add_recent(struct link *link, const struct edition *edition, struct contents *contents);
/* As edition_find(), for many keys. `holders`, unless NULL, gets the recent shard of each that has one, to
 * release. */
MUST_CHECK status_t link_find(struct link *link, const struct remote *remote, struct edition *edition,
                              const pc_query *queries, size_t count, struct found *found,
                              struct contents **holders);
