#include "push_plan.h"

#include <stdlib.h>

#include "decode.h"
#include "read_through.h"

enum { KEYS_AT_ONCE = 512 };

struct planning {
    struct push_plan *plan;
    struct link *link;
    struct remote remote;
    struct edition *edition; /* NULL if the remote's records do not count */
    pc_dataset *local;
    struct push *push;
};

/* Compression changes a record's checksum, and not its value. */
static status_t compare_values(const struct planning *planning, pc_query query, const struct found *theirs,
                               bool *differ) {
    pc_record *records[2] = {0};
    void *packed[2] = {0};
    size_t sizes[2] = {0};
    status_t status = pc_get(planning->local, query, &records[0]);
    if (status == ST_OK)
        status = remote_blame(&planning->remote.store, read_found(&planning->remote, theirs, &records[1]));
    for (size_t i = 0; i < 2; i++) {
        if (status == ST_OK)
            status = pc_value_pack(pc_record_value(records[i]), &packed[i], &sizes[i]);
        pc_record_free(records[i]);
    }
    *differ = !slice_equal(slice_of(packed[0], sizes[0]), slice_of(packed[1], sizes[1]));
    free(packed[0]);
    free(packed[1]);
    return status == ST_MISS ? ST_OK : status;
}

static status_t consider(const struct planning *planning, size_t index, const struct record *head,
                         const struct found *theirs) {
    struct push_plan *plan = planning->plan;
    struct push *push = planning->push;
    pc_bytes key = pc_key_list_at(plan->own.keys, index);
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

static status_t consider_some(const struct planning *planning, size_t first, size_t count) {
    pc_query queries[KEYS_AT_ONCE];
    pc_record *heads[KEYS_AT_ONCE];
    uint8_t outcomes[KEYS_AT_ONCE];
    struct found found[KEYS_AT_ONCE] = {0};
    for (size_t i = 0; i < count; i++)
        queries[i] = (pc_query){.key = pc_key_list_at(planning->plan->own.keys, first + i)};
    struct fetch fetch = {
        planning->local,     queries, count, PART_HEAD, .stay_as_stored = true, .records = heads,
        .outcomes = outcomes};
    TRY(patience_check(&planning->remote.store.patience));
    TRY(fetch_run(&fetch));
    status_t status = ST_OK;
    if (planning->edition && memchr(outcomes, OUTCOME_HIT, count))
        status =
            remote_blame(&planning->remote.store, link_find(planning->link, &planning->remote,
                                                            planning->edition, queries, count, found, NULL));
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK && outcomes[i] != OUTCOME_MISS && (heads[i] || !planning->push->only_results))
            status = heads[i] ? consider(planning, first + i, &heads[i]->layout, &found[i])
                              : fetch_explain(&fetch, i);
        if (status == ST_OK && outcomes[i] == OUTCOME_MISS && planning->push->replaces)
            status = fail(ST_BUSY, "records have changed meanwhile, so nothing was replaced; run this again");
        pc_record_free(heads[i]);
    }
    return status;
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
    for (size_t i = 0; removed && planning->edition && i < pc_key_list_count(removed); i++) {
        pc_query query = {.key = pc_key_list_at(removed, i)};
        struct found found;
        TRY(remote_blame(&planning->remote.store, link_find(planning->link, &planning->remote,
                                                            planning->edition, &query, 1, &found, NULL)));
        uint64_t checksum = planning->push->removed_checksums ? planning->push->removed_checksums[i] : 0;
        if (found.at.size && (!checksum || checksum == found.at.checksum))
            buffer_append(&planning->plan->offers,
                          &(struct offer){.at.key = found.at.key, .key = slice_of_bytes(query.key)},
                          sizeof(struct offer));
    }
    return buffer_status(&planning->plan->offers);
}

status_t push_plan_init(struct push_plan *plan, struct link *link, pc_dataset *local, struct push *push) {
    struct planning planning = {
        plan,  link, link_remote(link, EFFORT_PERSIST), push->replaces ? NULL : link_edition(link),
        local, push};
    status_t status = ST_OK;
    size_t total = pc_key_list_count(plan->own.keys);
    for (size_t done = 0; done < total && status == ST_OK; done += KEYS_AT_ONCE)
        status = consider_some(&planning, done, smaller(total - done, KEYS_AT_ONCE));
    if (status == ST_OK)
        status = add_removals(&planning);
    edition_release(planning.edition);
    TRY(status);
    sort_offers(plan);
    return ST_OK;
}

void push_plan_fini(struct push_plan *plan) {
    marked_keys_fini(&plan->own);
    marked_keys_fini(&plan->settled);
    buffer_fini(&plan->offers);
    *plan = (struct push_plan){0};
}
