#include "publish.h"

#include <stdlib.h>

#include "build_heads.h"
#include "commit_log.h"
#include "evidence_match.h"
#include "items.h"
#include "merge.h"
#include "upload.h"

/* What the offers come to, against one commit. */
struct verdict {
    struct buffer taken, gaps, outdated;
    uint64_t records, bytes; /* gained, modulo 2^64 */
};

/* The indexes of an earlier attempt, which serve again if the verdict is the same. */
struct uploaded {
    uint64_t verdict;
    struct segment_name segment;
    struct object outdated;
};

status_t publish_check(const struct commit *newest, const struct offering *offering) {
    if (offering->replaces)
        return ST_OK;
    if (offering->version && newest->version && newest->version != offering->version)
        return fail(ST_BUSY, "the dataset was rebuilt or flushed there meanwhile; run this again");
    if (newest->records && evidence_differs(newest->evidence, offering->evidence))
        return fail(ST_BAD_VALUE,
                    "its records of this variant were made by other code or state than those here; drop "
                    "these with `phonocache flush`, or replace those with `phonocache push --replace`");
    return ST_OK;
}

static bool wins(const struct offer *offer, const struct locator *old) {
    if (!old->size)
        return offer->at.size && offer->claim != CLAIM_MOVED;
    bool is_alike = offer->at.size && locator_has_same_inputs(&offer->at, old);
    bool is_equal = is_alike && offer->at.checksum == old->checksum;
    return offer->claim == CLAIM_MOVED ? is_equal : offer->claim == CLAIM_FORCED ? !is_equal : !is_alike;
}

static void add_gap(struct verdict *verdict, struct shard_object shard, const struct locator *at) {
    buffer_append(&verdict->gaps, &(struct gap){shard.object.tag, at->offset, at->size}, sizeof(struct gap));
}

static status_t judge(const struct remote *remote, struct remote_snapshot *base,
                      const struct offering *offering, struct verdict *verdict) {
    if (offering->count)
        TRY(snapshot_prepare(remote, base, &offering->offers->at.key, offering->count,
                             sizeof *offering->offers));
    for (size_t i = 0; i < offering->count; i++) {
        struct offer *offer = &offering->offers[i];
        struct found old;
        TRY(snapshot_find(remote, base, offer->at.key, &old));
        if (!(offer->has_won = wins(offer, &old.at))) {
            if (offer->at.size)
                add_gap(verdict, offering->shards[offer->at.shard], &offer->at);
            continue;
        }
        buffer_append(&verdict->taken, &offer->at, sizeof offer->at);
        verdict->records += (uint64_t)(offer->at.size > 0) - (old.at.size > 0);
        verdict->bytes += (uint64_t)offer->at.size - old.at.size;
        if (old.at.size)
            add_gap(verdict, old.shard, &old.at);
        if (old.at.size && offer->claim != CLAIM_MOVED)
            outdated_append(&verdict->outdated,
                            (struct outdated){offer->key, old.at.source, old.at.checksum});
    }
    return verdict->taken.failed || verdict->gaps.failed ? fail_memory() : buffer_status(&verdict->outdated);
}

static status_t give_piece(void *context, unsigned bits, size_t piece, struct buffer *out) {
    struct locators locators = locators_in_piece(*(const struct locators *)context, bits, piece);
    buffer_append(out, locators.items, locators.count * sizeof *locators.items);
    return ST_OK;
}

static status_t upload_verdict(const struct remote *remote, const struct offering *offering,
                               const struct verdict *verdict, struct uploaded *uploaded) {
    uint64_t digest =
        checksum_64(buffer_slice(&verdict->gaps), checksum_64(buffer_slice(&verdict->taken), 0));
    if (uploaded->verdict == digest)
        return ST_OK;
    struct locators taken = {(const struct locator *)verdict->taken.data,
                             verdict->taken.size / sizeof *taken.items};
    *uploaded = (struct uploaded){digest, .segment.keys = taken.count};
    TRY(upload_index(remote, &verdict->outdated, &uploaded->outdated));
    struct segment segment = {.shards = offering->shards,
                              .shard_count = offering->shard_count,
                              .gaps = (const struct gap *)verdict->gaps.data,
                              .gap_count = verdict->gaps.size / sizeof(struct gap)};
    return upload_segment(remote, segment, taken.count, give_piece, &taken, &uploaded->segment.object);
}

/* A writer without evidence leaves that of the records which are there. */
static status_t join_evidence(const struct commit *base, const json_t *offered, json_t **joined) {
    *joined = json_deep_copy(offered || !base->records ? offered : base->evidence);
    if (!base->records)
        return ST_OK;
    evidence_join_sets(*joined, base->evidence);
    evidence_keep_foundation(*joined, base->evidence);
    return heads_join(*joined, base->evidence);
}

static status_t has_new_builds(const struct commit *base, const json_t *offered, bool *is_news) {
    json_auto_t *joined = NULL;
    TRY(base->records && json_object_get(offered, BUILDS_KEY) ? join_evidence(base, offered, &joined)
                                                              : ST_OK);
    *is_news = joined &&
               !json_equal(json_object_get(joined, BUILDS_KEY), json_object_get(base->evidence, BUILDS_KEY));
    return ST_OK;
}

static status_t commit_verdict(const struct remote *remote, struct commit next, struct offering *offering,
                               const struct verdict *verdict, struct uploaded *uploaded, unsigned attempt) {
    if (verdict->taken.size) {
        TRY(upload_verdict(remote, offering, verdict, uploaded));
        next.segments[next.segment_count++] = uploaded->segment;
        next.outdated = uploaded->outdated;
        next.changed = next.outdated.size ? next.number : next.changed;
    }
    bool only_moves = offering->count && offering->offers->claim == CLAIM_MOVED;
    json_auto_t *evidence = NULL;
    TRY(only_moves ? ST_OK : join_evidence(&next, offering->evidence, &evidence));
    next.evidence = only_moves ? next.evidence : evidence;
    next.records += verdict->records;
    next.bytes += verdict->bytes;
    TRY(log_append(remote, &next, attempt));
    offering->version = next.version;
    offering->number = next.number;
    /* The records are safe, whatever becomes of this. */
    return merge_is_due(&next) && merge_segments(remote, false) == ST_INTERRUPTED ? ST_INTERRUPTED : ST_OK;
}

/* A merge or a `gc` changes none of these. */
static status_t check_unchanged(const struct remote *remote, const struct commit *known, uint64_t number) {
    SCOPED_SNAPSHOT *newest = NULL;
    TRY(log_read(remote, number, &newest));
    bool is_same = newest->commit.version == known->version && newest->commit.records == known->records &&
                   newest->commit.changed == known->changed;
    return is_same ? ST_OK
                   : fail(ST_BUSY, "another node has published during the upload, so nothing was replaced; "
                                   "run this again");
}

/* A version can be replaced without a look at it, so that a damaged one can be. */
static status_t read_base(const struct remote *remote, const struct offering *offering,
                          struct remote_snapshot **base) {
    if (!offering->replaces)
        return log_read_newest(remote, NULL, base);
    TRY(log_read(remote, 0, base));
    TRY(log_newest_number(remote, &(*base)->commit.number));
    return offering->replaced ? check_unchanged(remote, offering->replaced, (*base)->commit.number) : ST_OK;
}

static void verdict_fini(struct verdict *verdict) {
    buffer_fini(&verdict->taken);
    buffer_fini(&verdict->gaps);
    buffer_fini(&verdict->outdated);
}

/* ST_BUSY if it has to be tried again, on a later commit. */
static status_t attempt_on(const struct remote *remote, struct remote_snapshot *base,
                           struct offering *offering, struct uploaded *uploaded, unsigned attempt) {
    if (base->commit.segment_count == MAX_SEGMENTS) {
        TRY(merge_segments(remote, true));
        return ST_BUSY;
    }
    SCOPED(verdict_fini) struct verdict verdict = {0};
    bool is_news;
    TRY(judge(remote, base, offering, &verdict));
    TRY(has_new_builds(&base->commit, offering->evidence, &is_news));
    if (!verdict.taken.size && !offering->replaces && !is_news)
        return ST_OK;
    return commit_verdict(remote, log_next(&base->commit, offering->replaces), offering, &verdict, uploaded,
                          attempt);
}

status_t publish(const struct remote *remote, struct offering *offering) {
    struct uploaded uploaded = {0};
    status_t status = ST_BUSY;
    for (unsigned attempt = 0; status == ST_BUSY; attempt++) {
        SCOPED_SNAPSHOT *base = NULL;
        TRY(read_base(remote, offering, &base));
        TRY(publish_check(&base->commit, offering));
        status = attempt_on(remote, base, offering, &uploaded, attempt);
    }
    return status;
}
