#include "push_plan.h"

#include <stdlib.h>

#include "encode.h"
#include "fetch_run.h"
#include "publish.h"
#include "read_through.h"

struct planning {
    struct push_plan *plan;
    struct tracker *tracker;
    struct remote remote;
    struct remote_snapshot *snapshot; /* NULL if the remote's records do not count */
    pc_dataset *local;
    struct push *push;
};

/* Compression changes a record's checksum, and not its value. */
static status_t compare_values(const struct planning *planning, pc_query query, const struct found *theirs,
                               bool *differ) {
    SCOPED_RECORD *own = NULL;
    SCOPED_RECORD *published = NULL;
    status_t status = pc_get(planning->local, query, &own);
    if (status != ST_OK)
        return status == ST_MISS ? ST_OK : status;
    TRY(remote_blame(&planning->remote.store, read_found(&planning->remote, theirs, &published)));
    SCOPED_BUFFER a = {0};
    SCOPED_BUFFER b = {0};
    TRY(record_encode(&a, query, NO_SLICE, &own->value, CEILING_VALUE_SIZE));
    TRY(record_encode(&b, query, NO_SLICE, &published->value, CEILING_VALUE_SIZE));
    record_seal(a.data, RECORD_NO_SEED);
    record_seal(b.data, RECORD_NO_SEED);
    *differ = !slice_equal(buffer_slice(&a), buffer_slice(&b));
    return ST_OK;
}

static status_t consider(const struct planning *planning, size_t index, const struct record *head,
                         const struct found *theirs) {
    struct push_plan *plan = planning->plan;
    struct push *push = planning->push;
    pc_bytes key = pc_key_list_at(&plan->own.keys, index);
    pc_query query = {key, head->source.size ? (const pc_source *)head->source.data : NULL};
    struct offer offer = {locator_of(head, NO_SLICE), slice_of_bytes(key),
                          push->corrects ? CLAIM_FORCED : CLAIM_FIRST,
                          .mark = marked_keys_mark(&plan->own, index)};
    /* A record that has no trace must not displace one that has one. */
    bool is_alike = theirs->at.size && theirs->at.source == offer.at.source &&
                    (!offer.at.note || theirs->at.note == offer.at.note);
    bool differs = false;
    if (is_alike && offer.at.checksum != theirs->at.checksum &&
        (push->corrects || mark_kind(offer.mark) == MARK_PUT))
        TRY(compare_values(planning, query, theirs, &differs));
    if (is_alike && !(differs && push->corrects)) {
        push->transfer.kept += !differs;
        if (differs && !plan->differing++)
            plan->first_differing = offer.key;
        return offer.mark && !differs ? marked_keys_add(&plan->settled, offer.key, offer.mark) : ST_OK;
    }
    buffer_append(&plan->offers, &offer, sizeof offer);
    plan->bytes += offer.at.size;
    return ST_OK;
}

static status_t consider_some(const struct planning *planning, size_t first) {
    const struct push *push = planning->push;
    pc_query queries[KEYS_AT_ONCE];
    struct found found[KEYS_AT_ONCE] = {0};
    size_t count = key_list_queries(&planning->plan->own.keys, first, KEYS_AT_ONCE, queries);
    SCOPED_CHUNK chunk = {0};
    TRY(patience_check(&planning->remote.store.patience));
    TRY(fetch_run(chunk_prepare(&chunk, planning->local, queries, count, PART_HEAD)));
    if (planning->snapshot && memchr(chunk.outcomes, OUTCOME_HIT, count))
        TRY(remote_blame(&planning->remote.store,
                         tracker_find(planning->tracker, &planning->remote, planning->snapshot, queries,
                                      count, found, NULL)));
    for (size_t i = 0; i < count; i++) {
        bool is_gone = chunk.outcomes[i] == OUTCOME_MISS;
        if (chunk.records[i])
            TRY(consider(planning, first + i, chunk_head(&chunk, i), &found[i]));
        else if (!is_gone && !push->only_results)
            return fetch_explain(&chunk.fetch, i);
        else if (is_gone && push->replaces)
            return fail(ST_BUSY, "records have changed meanwhile, so nothing was replaced; run this again");
    }
    return ST_OK;
}

/* Of a key's two offers the record stays, and not its removal. */
static void sort_offers(struct push_plan *plan) {
    struct offer *offers = (struct offer *)plan->offers.data;
    size_t count = plan->offers.size / sizeof *offers;
    size_t kept = 0;
    if (count)
        qsort(offers, count, sizeof *offers, key_digest_compare);
    for (size_t i = 0; i < count; i++) {
        bool repeats = kept && key_digest_compare(&offers[i], &offers[kept - 1]) == 0;
        if (!repeats || offers[i].at.size)
            offers[repeats ? kept - 1 : kept++] = offers[i];
    }
    plan->offers.size = kept * sizeof *offers;
}

static status_t add_removals(const struct planning *planning) {
    const pc_key_list *removed = planning->push->removed;
    for (size_t i = 0; removed && planning->snapshot && i < pc_key_list_count(removed); i++) {
        pc_query query = {.key = pc_key_list_at(removed, i)};
        struct found found;
        TRY(remote_blame(&planning->remote.store, tracker_find(planning->tracker, &planning->remote,
                                                               planning->snapshot, &query, 1, &found, NULL)));
        uint64_t checksum = planning->push->removed_checksums ? planning->push->removed_checksums[i] : 0;
        if (found.at.size && (!checksum || checksum == found.at.checksum))
            buffer_append(&planning->plan->offers,
                          &(struct offer){.at.key = found.at.key, .key = slice_of_bytes(query.key)},
                          sizeof(struct offer));
    }
    return buffer_status(&planning->plan->offers);
}

status_t push_plan_init(struct push_plan *plan, struct tracker *tracker, pc_dataset *local,
                        struct push *push) {
    SCOPED_SNAPSHOT *snapshot = push->replaces ? NULL : tracker_snapshot(tracker);
    struct planning planning = {plan,     tracker, tracker_remote(tracker, EFFORT_PERSIST),
                                snapshot, local,   push};
    for (size_t done = 0; done < pc_key_list_count(&plan->own.keys); done += KEYS_AT_ONCE)
        TRY(consider_some(&planning, done));
    TRY(add_removals(&planning));
    sort_offers(plan);
    return ST_OK;
}

void push_plan_fini(struct push_plan *plan) {
    marked_keys_fini(&plan->own);
    marked_keys_fini(&plan->settled);
    buffer_fini(&plan->offers);
    *plan = (struct push_plan){0};
}
