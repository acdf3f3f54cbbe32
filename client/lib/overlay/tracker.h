/* A tracker is what one cache knows of one variant in its remote, like a remote-tracking branch in git. All
 * of its handles share that, and keep to one version.
 */
#pragma once

#include "dataset.h"
#include "remote_client.h"
#include "shard_list.h"
#include "sharing.h"

enum { RECENT_SHARDS = 32 };

#define CONFLICT_TEXT \
    "this node's records are not of the remote's version, but were never pushed there or may not be " \
    "dropped by you, so they are kept and not used; `phonocache push --overwrite NAME` publishes the puts " \
    "among " \
    "them and drops the rest, and `phonocache flush NAME` drops them all"

struct tracker {
    struct owned owned;
    pc_cache *cache;
    struct remote remote;
    _Atomic uint64_t version; /* 0 while the remote has none, or has not answered */
    _Atomic bool has_tried_remote;
    _Atomic bool is_final;     /* its version has been replaced, and so gets no more commits */
    _Atomic bool has_conflict; /* the daemon's records cannot be brought up to it */
    _Atomic bool creates_shared, has_found_results;
    _Atomic bool warned_conflict, warned_publisher, warned_deletion;
    _Atomic pid_t process;      /* that has last looked at the remote unasked */
    _Atomic uint64_t epoch;     /* changes with `expected` */
    _Atomic uint64_t looked_ns; /* when the last look that was answered began */
    _Atomic uint64_t look_due_ms, looks_due_ms[2], refused_until_ms, publisher_seen_ms;

    /* Under the process lock. */
    struct base expected;             /* of the daemon's records */
    struct remote_snapshot *snapshot; /* NULL while it is unknown */
    struct contents *recent[RECENT_SHARDS];
    size_t next_recent;
};

/* The tracker of an attached handle. */
MUST_CHECK status_t tracker_of(pc_dataset *dataset, enum effort effort, struct tracker **tracker);

struct base tracker_expected(const struct tracker *tracker);
void tracker_expect(struct tracker *tracker, struct base base);
/* ST_BUSY, with the reason why the daemon's records are not this job's. */
status_t tracker_explain(const struct tracker *tracker);

struct remote tracker_remote(const struct tracker *tracker, enum effort effort);
/* For the caller to release; NULL while it is unknown. */
struct remote_snapshot *tracker_snapshot(struct tracker *tracker);
/* The same for a handle, and NULL also unless it has opened a remote that has records of its variant. */
struct remote_snapshot *dataset_snapshot(const pc_dataset *dataset);
/* Takes over the snapshot. Unless it `renews`, a later one that the tracker has stays. */
void tracker_install(struct tracker *tracker, struct remote_snapshot *snapshot, bool renews);

/* A handle on the daemon's records alone. It expects what the tracker does, or else `base`. */
MUST_CHECK status_t tracker_local_handle(struct tracker *tracker, const struct base *base,
                                         pc_dataset **local);

/* Takes over the shard's contents, which `snapshot` has listed. */
void tracker_add_recent(struct tracker *tracker, const struct remote_snapshot *snapshot,
                        struct contents *contents);
/* As snapshot_find(), for many keys. `holders`, unless NULL, gets the recent shard of each that has one, to
 * release. */
MUST_CHECK status_t tracker_find(struct tracker *tracker, const struct remote *remote,
                                 struct remote_snapshot *snapshot, const pc_query *queries, size_t count,
                                 struct found *found, struct contents **holders);
