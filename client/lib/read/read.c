/* The public calls that read records. */
#include <stdlib.h>

#include "decode.h"
#include "fetch.h"
#include "freshness.h"

pc_record *pc_peek(pc_dataset *dataset, pc_query query) {
    pc_record *record = fetch_copy(dataset, query);
    if (record && freshness_is_known(dataset, &record->layout)) {
        hit_tally_add(&dataset->hits, 1);
        return record;
    }
    pc_record_free(record);
    return NULL;
}

pc_status pc_get(pc_dataset *dataset, pc_query query, pc_record **record) {
    uint8_t outcome;
    struct fetch fetch = {.dataset = dataset,
                          .queries = &query,
                          .count = 1,
                          .records = record,
                          .outcomes = &outcome,
                          .is_plain = true};
    TRY(fetch_run(&fetch));
    return fetch_explain(&fetch, 0);
}

static status_t get_all(struct fetch fetch) {
    size_t count = fetch.count;
    if (!(fetch.outcomes = malloc(count + 1))) {
        memset((void *)fetch.records, 0, count * sizeof(pc_record *));
        return fail_memory();
    }
    status_t status = fetch_run(&fetch);
    const uint8_t *corrupt = status == ST_OK ? memchr(fetch.outcomes, OUTCOME_CORRUPT, count) : NULL;
    if (corrupt) {
        status = fetch_explain(&fetch, (size_t)(corrupt - fetch.outcomes));
        fetch_end(&fetch, status);
    }
    free(fetch.outcomes);
    return status;
}

pc_status pc_get_many(pc_dataset *dataset, const pc_query *queries, size_t count, pc_record **records) {
    return get_all((struct fetch){dataset, queries, count, PART_WHOLE, .records = records, .is_plain = true});
}

pc_status pc_get_shapes(pc_dataset *dataset, const pc_query *queries, size_t count, pc_record **records) {
    return get_all((struct fetch){dataset, queries, count, PART_HEAD, .records = records});
}

pc_status pc_get_entries(pc_dataset *dataset, const pc_query *queries, size_t count, pc_bytes *entries) {
    memset(entries, 0, count * sizeof *entries);
    pc_record **records = (pc_record **)malloc((count + 1) * sizeof(pc_record *));
    if (!records)
        return fail_memory();
    status_t status = get_all(
        (struct fetch){dataset, queries, count, PART_WHOLE, .stay_as_stored = true, .records = records});
    /* Each record's memory becomes its entry's. */
    for (size_t i = 0; i < count; i++) {
        if (!records[i])
            continue;
        size_t size = record_size(&records[i]->layout);
        record_seal(records[i]->bytes, RECORD_NO_SEED);
        entries[i] = (pc_bytes){memmove(records[i], records[i]->bytes, size), size};
    }
    free((void *)records);
    return status;
}

pc_status pc_contains(pc_dataset *dataset, const pc_query *queries, size_t count, bool *found) {
    struct fetch fetch = {.dataset = dataset,
                          .queries = queries,
                          .count = count,
                          .part = PART_NONE,
                          .outcomes = malloc(count + 1)};
    status_t status = fetch.outcomes ? fetch_run(&fetch) : fail_memory();
    for (size_t i = 0; i < count; i++)
        found[i] = status == ST_OK && fetch.outcomes[i] == OUTCOME_HIT;
    free(fetch.outcomes);
    return status;
}
