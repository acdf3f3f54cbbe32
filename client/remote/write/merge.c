#include "merge.h"

#include <stdlib.h>

#include "commit_log.h"
#include "shard_list.h"
#include "upload.h"

enum { MANY_SEGMENTS = 8 };

struct merging {
    const struct remote *remote;
    struct remote_snapshot *snapshot;
    size_t first;
    uint32_t *places[MAX_SEGMENTS]; /* of each segment's shards among the new one's */
};

bool merge_is_due(const struct commit *commit) {
    return commit->segment_count && commit->segment_count % MANY_SEGMENTS == 0;
}

/* An older segment joins only when the newer ones have half its size, so each key is rewritten a few times.
 */
static size_t first_worth_merging(const struct commit *commit) {
    size_t first = commit->segment_count - smaller(commit->segment_count, MANY_SEGMENTS / 2);
    uint64_t keys = PIECE_KEYS;
    for (size_t i = first; i < commit->segment_count; i++)
        keys += commit->segments[i].keys;
    while (first && commit->segments[first - 1].keys <= 2 * keys)
        keys += commit->segments[--first].keys;
    return first;
}

static status_t merge_piece(void *context, unsigned bits, size_t piece, struct buffer *out) {
    const struct merging *merging = context;
    size_t end = merging->snapshot->commit.segment_count;
    const struct segment *segments[MAX_SEGMENTS];
    struct locators rest[MAX_SEGMENTS];
    for (size_t i = merging->first; i < end; i++) {
        TRY(snapshot_segment(merging->remote, merging->snapshot, i, &segments[i]));
        TRY(snapshot_piece(merging->remote, merging->snapshot, i, piece >> (bits - segments[i]->bits),
                           &rest[i]));
        rest[i] = locators_in_piece(rest[i], bits, piece);
    }
    for (;;) {
        size_t newest = end;
        for (size_t i = merging->first; i < end; i++)
            if (rest[i].count &&
                (newest == end || key_digest_compare(rest[i].items, rest[newest].items) <= 0))
                newest = i;
        if (newest == end)
            return ST_OK;
        struct locator at = *rest[newest].items;
        if (at.size && (at.shard >= segments[newest]->shard_count || !merging->places[newest][at.shard]))
            return fail(ST_CORRUPT, "an index names a shard that is not there");
        at.shard = at.size ? merging->places[newest][at.shard] - 1 : 0;
        if (at.size || merging->first)
            buffer_append(out, &at, sizeof at);
        for (size_t i = merging->first; i < end; i++)
            if (rest[i].count && key_digest_compare(rest[i].items, &at) == 0)
                rest[i] = (struct locators){rest[i].items + 1, rest[i].count - 1};
    }
}

/* Leaves out the shards that have been emptied, and their gaps. A place counts from 1. */
static status_t gather(struct merging *merging, const struct shard_list *list, struct segment *joined,
                       uint32_t *next_places, struct buffer *shards, struct buffer *gaps) {
    SCOPED_BUFFER emptied = {0};
    for (size_t i = merging->first; i < merging->snapshot->commit.segment_count; i++) {
        const struct segment *segment;
        TRY(snapshot_segment(merging->remote, merging->snapshot, i, &segment));
        joined->bits = (unsigned)larger(joined->bits, segment->bits);
        uint32_t *places = merging->places[i] = next_places;
        next_places += segment->shard_count;
        for (size_t k = 0; k < segment->shard_count; k++) {
            const struct shard_object *shard = &segment->shards[k];
            if (joined->shard_count < list->count &&
                list->items[joined->shard_count].shard.object.tag == shard->object.tag) {
                buffer_append(shards, shard, sizeof *shard);
                places[k] = (uint32_t)++joined->shard_count;
            } else {
                buffer_append(&emptied, &shard->object.tag, sizeof(uint64_t));
            }
        }
    }
    size_t count = emptied.size / sizeof(uint64_t);
    if (count)
        qsort(emptied.data, count, sizeof(uint64_t), object_compare_tags);
    for (size_t at = 0; at < list->gaps.size; at += sizeof(struct gap))
        if (!count ||
            !bsearch(list->gaps.data + at, emptied.data, count, sizeof(uint64_t), object_compare_tags))
            buffer_append(gaps, list->gaps.data + at, sizeof(struct gap));
    return emptied.failed || shards->failed || gaps->failed ? fail_memory() : ST_OK;
}

static status_t upload_merged(struct merging *merging, struct segment_name *name) {
    const struct commit *commit = &merging->snapshot->commit;
    SCOPED_SHARDS list = {0};
    TRY(shard_list_init(&list, merging->remote, merging->snapshot, merging->first));
    SCOPED_MEMORY uint32_t *places = scoped_calloc(list.listed + 1, sizeof *places);
    if (!places)
        return fail_memory();
    struct segment joined = {0};
    SCOPED_BUFFER shards = {0};
    SCOPED_BUFFER gaps = {0};
    TRY(gather(merging, &list, &joined, places, &shards, &gaps));
    joined.shards = (const struct shard_object *)shards.data;
    joined.gaps = (const struct gap *)gaps.data;
    joined.gap_count = gaps.size / sizeof(struct gap);
    for (size_t i = merging->first; i < commit->segment_count; i++)
        name->keys += commit->segments[i].keys;
    name->keys = merging->first ? name->keys : commit->records;
    return upload_segment(merging->remote, joined, name->keys, merge_piece, merging, &name->object);
}

/* Others may have added segments since. */
static status_t commit_merged(const struct merging *merging, struct segment_name merged,
                              const struct commit *base, unsigned attempt) {
    const struct commit *old = &merging->snapshot->commit;
    if (base->segment_count < old->segment_count ||
        memcmp(base->segments, old->segments, old->segment_count * sizeof *old->segments) != 0)
        return ST_OK;
    struct commit next = log_next(base, false);
    next.segment_count = merging->first;
    next.segments[next.segment_count++] = merged;
    for (size_t i = old->segment_count; i < base->segment_count; i++)
        next.segments[next.segment_count++] = base->segments[i];
    return log_append(merging->remote, &next, attempt);
}

status_t merge_segments(const struct remote *remote, bool all) {
    SCOPED_SNAPSHOT *snapshot = NULL;
    TRY(log_read_newest(remote, NULL, &snapshot));
    struct merging merging = {remote, snapshot, .first = all ? 0 : first_worth_merging(&snapshot->commit)};
    if (snapshot->commit.segment_count <= merging.first + 1)
        return ST_OK;
    struct segment_name merged = {0};
    TRY(upload_merged(&merging, &merged));
    status_t status = ST_BUSY;
    for (unsigned attempt = 0; status == ST_BUSY; attempt++) {
        SCOPED_SNAPSHOT *base = NULL;
        TRY(log_read_newest(remote, snapshot, &base));
        status = commit_merged(&merging, merged, &base->commit, attempt);
    }
    return status;
}
