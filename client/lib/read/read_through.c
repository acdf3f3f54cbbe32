#include "read_through.h"

#include <stdlib.h>

#include "parallel.h"
#include "refresh.h"
#include "shard_read.h"
#include "unpublished.h"

/* The keys of a fetch that are still wanted. */
struct pass {
    struct fetch *fetch;
    struct remote remote;
    size_t count;
    struct found *found;
    struct contents **holders;
    pc_query *queries;
    size_t *indices; /* in the fetch */
    size_t *slow;    /* of those that have to be fetched */
};

/* In place of a damaged record that was not published, the remote has an older one at best. */
static bool is_wanted(const struct fetch *fetch, size_t index) {
    return fetch->outcomes[index] == OUTCOME_MISS ||
           (fetch->outcomes[index] == OUTCOME_CORRUPT &&
            !unpublished_has(fetch->dataset, fetch->queries[index].key));
}

static bool fits(const struct found *found, pc_query query) {
    return found->at.size &&
           (!query.source || found->at.source == locator_source(slice_of_source(query.source)));
}

static status_t read_head(const struct pass *pass, size_t at, bool may_fetch, pc_record **record) {
    const struct found *found = &pass->found[at];
    SCOPED_BUFFER room = {0};
    struct footer_item item = {0};
    if (pass->holders[at])
        item = contents_item(pass->holders[at], &found->at);
    else if (may_fetch)
        TRY(shard_read_item(&pass->remote, found, &room, &item));
    else if (!shard_read_item_copy(&pass->remote, found, &room, &item))
        return ST_MISS;
    if (!(*record = record_new(item.head.head_size)))
        return fail_memory();
    slice_copy((*record)->bytes, slice_of(item.head.start, item.head.head_size));
    record_locate(slice_of((*record)->bytes, item.head.head_size), &(*record)->layout);
    return ST_OK;
}

static status_t read_whole(const struct remote *remote, const struct found *found, bool may_fetch,
                           pc_record **record) {
    if (!(*record = record_new(found->at.size)))
        return fail_memory();
    if (may_fetch)
        return shard_read(remote, found, (*record)->bytes, &(*record)->layout);
    return shard_read_copy(remote, found, (*record)->bytes, &(*record)->layout) ? ST_OK : ST_MISS;
}

/* ST_MISS if it has to be fetched, and may not be. */
static status_t answer(const struct pass *pass, size_t at, bool may_fetch) {
    struct fetch *fetch = pass->fetch;
    if (!fetch->records)
        return fetch_accept(fetch, pass->indices[at], NULL);
    SCOPED_RECORD *record = NULL;
    TRY(fetch->part == PART_WHOLE || fetch->blocks.size
            ? read_whole(&pass->remote, &pass->found[at], may_fetch, &record)
            : read_head(pass, at, may_fetch, &record));
    if (!record_answers(&record->layout, pass->queries[at]))
        return fail(ST_CORRUPT, "its index leads to another key's record");
    if (fetch->blocks.size)
        record_keep_blocks(record, fetch->blocks);
    return fetch_accept(fetch, pass->indices[at], record_take(&record));
}

static status_t answer_slowly(void *context, size_t index) {
    const struct pass *pass = context;
    return answer(pass, pass->slow[index], true);
}

/* `absent` gets whether any key is not to be had. */
static status_t answer_all(struct pass *pass, struct remote_snapshot *snapshot, bool *absent) {
    TRY(tracker_find(pass->fetch->dataset->tracker, &pass->remote, snapshot, pass->queries, pass->count,
                     pass->found, pass->holders));
    size_t slow_count = 0;
    for (size_t at = 0; at < pass->count; at++) {
        bool is_there = fits(&pass->found[at], pass->queries[at]) &&
                        (pass->found[at].at.note || !pass->fetch->dataset->takes_only_traced);
        status_t status = is_there ? answer(pass, at, false) : ST_OK;
        *absent |= !is_there;
        if (status == ST_MISS)
            pass->slow[slow_count++] = at;
        else
            TRY(status);
    }
    return parallel_run((struct parallel){slow_count, PARALLEL_REQUESTS, answer_slowly, .context = pass},
                        &pass->remote.store.patience);
}

static status_t run_pass(struct fetch *fetch, enum effort effort, bool *absent) {
    struct tracker *tracker = fetch->dataset->tracker;
    struct pass pass = {.fetch = fetch, .remote = tracker_remote(tracker, effort)};
    size_t most = fetch->count;
    if (!(pass.found =
              calloc(most, sizeof *pass.found + sizeof(void *) + sizeof *pass.queries + 2 * sizeof(size_t))))
        return fail_memory();
    pass.holders = (struct contents **)(pass.found + most);
    pass.queries = (pc_query *)(pass.holders + most);
    pass.indices = (size_t *)(pass.queries + most);
    pass.slow = pass.indices + most;
    for (size_t i = 0; i < most; i++) {
        pass.queries[pass.count] = fetch->queries[i];
        pass.indices[pass.count] = i;
        pass.count += is_wanted(fetch, i);
    }
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    *absent = !snapshot_has_records(snapshot);
    status_t status = *absent ? ST_OK : remote_blame(&pass.remote.store, answer_all(&pass, snapshot, absent));
    for (size_t at = 0; at < pass.count; at++)
        contents_release(pass.holders[at]);
    free(pass.found);
    return status;
}

static uint64_t known_commit(struct tracker *tracker) {
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
    return snapshot ? snapshot->commit.number : UINT64_MAX;
}

static status_t read_with_looks(struct fetch *fetch, enum effort effort) {
    struct tracker *tracker = fetch->dataset->tracker;
    uint64_t known = known_commit(tracker);
    bool absent = false;
    TRY(run_pass(fetch, effort, &absent));
    if (!absent || (known != UINT64_MAX && !tracker_may_look(tracker, effort)))
        return ST_OK;
    status_t status = tracker_refresh(tracker, effort, false);
    /* Each miss has to fail, not only those that get a look. */
    if (status != ST_OK)
        tracker->looks_due_ms[0] = 0;
    TRY(status);
    return known_commit(tracker) == known ? ST_OK : run_pass(fetch, effort, &absent);
}

status_t read_through(struct fetch *fetch) {
    TRY(fetch_check_keys(fetch));
    fetch->no_dataset = false;
    size_t first = 0;
    while (first < fetch->count && !is_wanted(fetch, first))
        first++;
    if (first == fetch->count)
        return ST_OK;
    enum effort effort = dataset_effort(fetch->dataset, fetch->effort);
    status_t status = read_with_looks(fetch, effort);
    return effort == EFFORT_PERSIST ? status : remote_client_tolerate(fetch->dataset->cache, status);
}

status_t read_found(const struct remote *remote, const struct found *found, pc_record **record) {
    *record = NULL;
    SCOPED_RECORD *read = NULL;
    TRY(read_whole(remote, found, true, &read));
    TRY(record_decode(&read, NULL));
    *record = record_take(&read);
    return ST_OK;
}

static status_t get_with_note(pc_dataset *dataset, struct remote_snapshot *snapshot, pc_query query,
                              pc_record **record, struct buffer *note) {
    struct remote remote = tracker_remote(dataset->tracker, EFFORT_OPTIONAL);
    struct found found;
    struct footer_item item = {0};
    if (!snapshot_has_records(snapshot))
        return ST_MISS;
    TRY(tracker_find(dataset->tracker, &remote, snapshot, &query, 1, &found, NULL));
    if (!fits(&found, query))
        return ST_MISS;
    if (!note)
        return ST_OK;
    if (found.at.note) {
        TRY(shard_read_item(&remote, &found, note, &item));
        memmove(note->data, item.note.data, item.note.size);
    }
    note->size = item.note.size;
    return record ? read_found(&remote, &found, record) : ST_OK;
}

status_t sharing_get(pc_dataset *dataset, pc_query query, pc_record **record, struct buffer *note) {
    struct tracker *tracker;
    if (!dataset->is_shared)
        return ST_MISS;
    TRY(dataset_attach(dataset, EFFORT_OPTIONAL));
    TRY(tracker_open(dataset, EFFORT_OPTIONAL, &tracker));
    status_t status = ST_MISS;
    for (int look = 0; look < 2 && status == ST_MISS; look++) {
        if (look)
            TRY(remote_client_tolerate(dataset->cache, tracker_may_look(tracker, EFFORT_OPTIONAL)
                                                           ? tracker_refresh(tracker, EFFORT_OPTIONAL, false)
                                                           : ST_OK));
        SCOPED_SNAPSHOT *snapshot = tracker_snapshot(tracker);
        status = get_with_note(dataset, snapshot, query, record, note);
    }
    if (status == ST_OK || status == ST_MISS)
        return status;
    TRY(remote_client_tolerate(dataset->cache, remote_blame(&tracker->remote.store, status)));
    return ST_MISS;
}
