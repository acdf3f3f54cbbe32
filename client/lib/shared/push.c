#include "push.h"

#include <stdlib.h>
#include <sys/file.h>

#include "commit_log.h"
#include "fetch_run.h"
#include "file_lock.h"
#include "parallel.h"
#include "pieces.h"
#include "publish.h"
#include "push_plan.h"
#include "refresh.h"
#include "text.h"
#include "upload.h"

enum {
    SHARDS_PER_COMMIT = 4 * PARALLEL_SHARDS, /* the most that an interrupted push loses */
    RECORDS_AT_ONCE = 64,
    ROUNDS = 3,
};

struct pushing {
    struct tracker *tracker;
    struct remote remote;
    pc_dataset *local;
    struct push *push;
    push_swap *swap;
    void *context;
    struct remote_snapshot *replaced; /* as `push --replace` has found it */

    json_t *evidence; /* the push's, with the builds that are news to the remote */
    struct push_plan plan;
    struct offer *offers;
    struct buffer bounds; /* a size_t for where each shard's offers begin, and for where the last one's end */
    size_t first_shard;   /* of this commit */
    struct shard_object *shards;
    struct shard_writer writers[PARALLEL_SHARDS];
    _Atomic bool is_taken[PARALLEL_SHARDS];
    _Atomic uint64_t records, bytes, changed;
    bool is_writing;
    size_t unsettled; /* marked records that need another round */
};

static size_t bound(const struct pushing *pushing, size_t shard) {
    return ((const size_t *)pushing->bounds.data)[shard];
}

/* Into shards of about equal size. */
static status_t cut(struct pushing *pushing, size_t count) {
    uint64_t full;
    TRY(upload_shard_size(&full));
    uint64_t most_bytes = pushing->plan.bytes / (pushing->plan.bytes / full + 1) + 1;
    size_t most_records = count / (count / MAX_SHARD_RECORDS + 1) + 1;
    uint64_t bytes = most_bytes;
    for (size_t i = 0, records = 0; i < count; bytes += pushing->offers[i++].at.size, records++) {
        if (bytes >= most_bytes || records == most_records) {
            buffer_append(&pushing->bounds, &i, sizeof i);
            bytes = records = 0;
        }
    }
    buffer_append(&pushing->bounds, &count, sizeof count);
    return buffer_status(&pushing->bounds);
}

/* A record that has changed since it was planned is left for the next push. */
static status_t add_record(struct pushing *pushing, struct shard_writer *writer, struct offer *offer,
                           const pc_record *record) {
    if (!record || record->layout.checksum != offer->at.checksum) {
        offer->key = NO_SLICE;
        pushing->changed++;
        return ST_OK;
    }
    return shard_writer_add(writer, &record->layout, NO_SLICE, &offer->at);
}

static status_t add_some(struct pushing *pushing, struct shard_writer *writer, size_t *next, size_t end) {
    struct offer *offers[RECORDS_AT_ONCE];
    pc_query queries[RECORDS_AT_ONCE];
    size_t count = 0;
    for (size_t bytes = 0; *next < end && count < RECORDS_AT_ONCE && bytes < 256 * KIB; ++*next) {
        offers[count] = &pushing->offers[*next];
        queries[count] = (pc_query){.key = bytes_of_slice(offers[count]->key)};
        bytes += offers[count]->at.size;
        count += offers[count]->at.size > 0;
    }
    SCOPED_CHUNK chunk = {0};
    TRY(fetch_run(chunk_prepare(&chunk, pushing->local, queries, count, PART_WHOLE)));
    TRY(patience_check(&pushing->remote.store.patience));
    for (size_t i = 0; i < count; i++)
        TRY(chunk.outcomes[i] == OUTCOME_CORRUPT && !pushing->push->only_results
                ? fetch_explain(&chunk.fetch, i)
                : add_record(pushing, writer, offers[i], chunk.records[i]));
    return ST_OK;
}

static status_t upload_one(void *context, size_t index) {
    struct pushing *pushing = context;
    size_t start = bound(pushing, pushing->first_shard + index);
    size_t end = bound(pushing, pushing->first_shard + index + 1);
    size_t lane = 0;
    while (atomic_exchange(&pushing->is_taken[lane], true))
        lane = (lane + 1) % PARALLEL_SHARDS;
    struct shard_object *shard = &pushing->shards[index];
    for (size_t next = start; next < end;)
        TRY(add_some(pushing, &pushing->writers[lane], &next, end));
    TRY(remote_blame(&pushing->remote.store,
                     shard_writer_upload(&pushing->writers[lane], &pushing->remote, shard)));
    pushing->is_taken[lane] = false;
    pushing->records += shard->records;
    pushing->bytes += shard->footer_at;
    return ST_OK;
}

static void show_progress(void *context) {
    const struct pushing *pushing = context;
    const struct transfer *transfer = &pushing->push->transfer;
    if (transfer->progress)
        transfer->progress(transfer->context, pushing->records,
                           pushing->plan.offers.size / sizeof(struct offer), pushing->bytes);
}

/* Leaves out the offers that have changed, and the shards that have nothing but removals. */
static struct offering gather(const struct pushing *pushing, size_t shard_count) {
    struct offering offering = {
        pushing->shards,
        .offers = pushing->offers ? pushing->offers + bound(pushing, pushing->first_shard) : NULL,
        .evidence = pushing->evidence,
        .replaces = pushing->push->replaces,
        .version = pushing->tracker->version,
        .replaced = pushing->replaced ? &pushing->replaced->commit : NULL};
    for (size_t i = 0; offering.offers && i < shard_count; i++) {
        for (size_t k = bound(pushing, pushing->first_shard + i);
             k < bound(pushing, pushing->first_shard + i + 1); k++) {
            pushing->offers[k].at.shard = pushing->offers[k].at.size ? (uint32_t)offering.shard_count : 0;
            if (pushing->offers[k].key.size)
                offering.offers[offering.count++] = pushing->offers[k];
        }
        if (pushing->shards[i].records)
            pushing->shards[offering.shard_count++] = pushing->shards[i];
    }
    return offering;
}

static status_t begin_writing(struct pushing *pushing) {
    const struct store *store = &pushing->remote.store;
    bool creates = !pushing->tracker->version && !pushing->is_writing && remote_is_absent(store);
    TRY(pushing->is_writing ? ST_OK : remote_blame(store, log_begin_writing(&pushing->remote)));
    pushing->is_writing = true;
    if (creates)
        cache_log(pushing->tracker->cache, "created the remote %s", QUOTE_TEXT(store->url));
    return ST_OK;
}

/* Only after the commit, so a push that is killed leaves marks too many, and never too few. */
static status_t clear_marks(struct pushing *pushing, const struct offering *offering) {
    SCOPED_MARKED_KEYS published = {0};
    struct transfer *transfer = &pushing->push->transfer;
    for (size_t i = 0; i < offering->count; i++) {
        const struct offer *offer = &offering->offers[i];
        transfer->records += offer->has_won && offer->at.size;
        transfer->bytes += offer->has_won ? offer->at.size : 0;
        pushing->unsettled += offer->mark && !offer->has_won;
        if (offer->mark && offer->has_won)
            TRY(marked_keys_add(&published, offer->key, offer->mark));
    }
    return unpublished_clear(pushing->local, &published, &pushing->unsettled);
}

/* The daemon's records move onto this log before they lose their marks, which mean nothing on another. Those
 * that come from another log get theirs back on the way, for the next round to clear. */
static status_t commit(struct pushing *pushing, struct offering *offering) {
    struct tracker *tracker = pushing->tracker;
    if (offering->replaces && pushing->changed)
        return fail(ST_BUSY,
                    "records have changed during the upload, so nothing was replaced; run this again");
    TRY(remote_blame(&pushing->remote.store, publish(&pushing->remote, offering)));
    if (offering->replaces) {
        TRY(pushing->swap(pushing->context, (struct base){offering->version, offering->number}));
    } else if (!tracker->version) {
        pushing->unsettled += tracker_expected(tracker).version != 0;
        TRY(tracker_refresh(tracker, EFFORT_PERSIST, false));
    }
    status_t status = clear_marks(pushing, offering);
    return status == ST_BUSY && offering->replaces ? ST_OK : status;
}

static status_t upload_all(struct pushing *pushing) {
    const struct store *store = &pushing->remote.store;
    size_t total = pushing->bounds.size / sizeof(size_t) - 1;
    size_t per_commit = pushing->push->replaces ? total : SHARDS_PER_COMMIT;
    free(pushing->shards);
    if (!(pushing->shards = calloc(per_commit + 1, sizeof *pushing->shards)))
        return fail_memory();
    TRY(begin_writing(pushing));
    do {
        size_t count = smaller(total - pushing->first_shard, per_commit);
        TRY(parallel_run((struct parallel){count, PARALLEL_SHARDS, upload_one, show_progress, pushing},
                         &store->patience));
        struct offering offering = gather(pushing, count);
        TRY(commit(pushing, &offering));
        pushing->first_shard += count;
    } while (pushing->first_shard < total);
    return tracker_refresh(pushing->tracker, EFFORT_PERSIST, pushing->push->replaces);
}

static status_t check_version(const struct pushing *pushing) {
    struct tracker *tracker = pushing->tracker;
    TRY(tracker_refresh(tracker, EFFORT_PERSIST, false));
    if (tracker->is_final)
        return fail(ST_BUSY, "it was rebuilt or flushed in the remote meanwhile; run this again");
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    status_t status =
        publish_check(&snapshot->commit, &(struct offering){.evidence = pushing->push->evidence});
    return remote_blame(&pushing->remote.store, status);
}

/* Fetched records are not this node's own, so one that seems to have them all may have few. */
static status_t check_nothing_pruned(const struct pushing *pushing, struct remote_snapshot *snapshot,
                                     size_t count) {
    const struct remote *remote = &pushing->remote;
    uint64_t lacking = snapshot->commit.records;
    TRY(snapshot_prepare(remote, snapshot, &pushing->offers->at.key, count, sizeof *pushing->offers));
    for (size_t i = 0; i < count; i++) {
        struct found found;
        TRY(snapshot_find(remote, snapshot, pushing->offers[i].at.key, &found));
        lacking -= found.at.size > 0;
    }
    return lacking ? fail(ST_BAD_VALUE,
                          "it has %ju key%s that this node has no record of its own for; add --prune to drop "
                          "them",
                          (uintmax_t)lacking, plural(lacking))
                   : ST_OK;
}

static status_t look_at_replaced(struct pushing *pushing, size_t count) {
    if (!count)
        return fail(ST_NO_DATASET, "this node has no records of its own to replace the remote's with");
    status_t status = log_read_newest(&pushing->remote, NULL, &pushing->replaced);
    if (status == ST_OK && !pushing->push->prunes)
        status = check_nothing_pruned(pushing, pushing->replaced, count);
    if (status == ST_CORRUPT)
        failure_set("%s, so it cannot be told which keys would be lost; add --prune to go on",
                    failure_text());
    return remote_blame(&pushing->remote.store,
                        status == ST_CORRUPT && pushing->push->prunes ? ST_OK : status);
}

/* Their pieces are uploaded ahead of the first commit, so no reader finds a build's records without it. */
static status_t offer_builds(struct pushing *pushing, bool *has_news) {
    const struct push *push = pushing->push;
    *has_news = false;
    json_decref(pushing->evidence);
    if (push->evidence && !(pushing->evidence = json_deep_copy(push->evidence)))
        return fail_memory();
    SCOPED_SNAPSHOT *snapshot = push->replaces ? NULL : tracker_snapshot(pushing->tracker);
    json_auto_t *published =
        json_incref(snapshot && snapshot->commit.records ? snapshot->commit.evidence : NULL);
    if (snapshot && snapshot->commit.first > 1)
        heads_forget_before(pushing->evidence, snapshot->commit.started);
    json_auto_t *joined = json_deep_copy(published ? published : pushing->evidence);
    TRY(heads_join(joined, pushing->evidence));
    if (!json_object_size(json_object_get(joined, BUILDS_KEY)) || json_equal(joined, published))
        return ST_OK;
    *has_news = published != NULL;
    TRY(begin_writing(pushing));
    return pieces_push(pushing->local, &pushing->remote, joined, published);
}

/* The marks are listed before the look, so one that is cleared has outlasted all that the look has missed. */
static status_t run_round(struct pushing *pushing) {
    struct push *push = pushing->push;
    struct push_plan *plan = &pushing->plan;
    push_plan_fini(plan);
    pushing->bounds.size = pushing->first_shard = pushing->unsettled = 0;
    pushing->records = pushing->bytes = pushing->changed = push->transfer.kept = 0;
    TRY(unpublished_list(pushing->local, push->keys, push->only_results, &plan->own));
    TRY(push->replaces ? ST_OK : check_version(pushing));
    uint64_t earlier = push->transfer.records;
    TRY(push_plan_init(plan, pushing->tracker, pushing->local, push));
    push->transfer.kept -= smaller(push->transfer.kept, earlier);
    TRY(unpublished_clear(pushing->local, &plan->settled, &pushing->unsettled));
    pushing->offers = (struct offer *)plan->offers.data;
    size_t count = plan->offers.size / sizeof(struct offer);
    TRY(push->replaces && !push->keys && !pc_dataset_draft(pushing->local) ? look_at_replaced(pushing, count)
                                                                           : ST_OK);
    TRY(cut(pushing, count));
    bool has_new_builds;
    TRY(offer_builds(pushing, &has_new_builds));
    return count || push->replaces || has_new_builds ? upload_all(pushing) : ST_OK;
}

/* A record that another writer has forestalled is held against that one's in the next round. */
static status_t run(struct pushing *pushing) {
    const struct push *push = pushing->push;
    const struct push_plan *plan = &pushing->plan;
    int round = 0;
    do
        TRY(run_round(pushing));
    while (!push->replaces && pushing->unsettled && ++round < ROUNDS);
    if (push->keys || push->only_results)
        return ST_OK;
    if (plan->differing)
        return fail(ST_BAD_VALUE,
                    "%ju value%s here, such as that of key %s, differ%s from what the remote has for the "
                    "same key and source, and so stayed here; `phonocache push --overwrite` publishes them",
                    (uintmax_t)plan->differing, plural(plan->differing), QUOTE(plan->first_differing),
                    plan->differing == 1 ? "s" : "");
    return pushing->changed
               ? fail(ST_BUSY, "records have changed during the upload; run this again to publish those too")
               : ST_OK;
}

status_t push_from(struct tracker *tracker, pc_dataset *local, struct push *push, push_swap *swap,
                   void *context) {
    struct pushing pushing = {tracker,           tracker_remote(tracker, EFFORT_PERSIST), local, push, swap,
                              .context = context};
    int lock;
    /* Of the ranks that end a build together, the first uploads, and the others find nothing left. */
    TRY(lock_take(PATH("%s/push.lock", tracker->remote.folder), LOCK_EX, &pushing.remote.store.patience,
                  false, &lock));
    status_t status = run(&pushing);
    lock_release(lock);
    snapshot_release(pushing.replaced);
    json_decref(pushing.evidence);
    push_plan_fini(&pushing.plan);
    buffer_fini(&pushing.bounds);
    free(pushing.shards);
    for (size_t i = 0; i < PARALLEL_SHARDS; i++)
        shard_writer_fini(&pushing.writers[i]);
    return status;
}
