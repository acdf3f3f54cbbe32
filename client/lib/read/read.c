/* The public calls that read records. */
#include <stdlib.h>

#include "decode.h"
#include "direct.h"
#include "fetch.h"

pc_record *pc_peek(pc_dataset *dataset, pc_query query) {
    pc_record *record =
        dataset->direct_has_copies
            ? direct_read_copy(&dataset->direct, dataset_place(dataset), &dataset->identity, query)
            : NULL;
    if (record && record_decode(record, true) == ST_OK) {
        hit_tally_add(&dataset->hits, 1);
        return record;
    }
    pc_record_free(record);
    return NULL;
}

pc_status pc_get(pc_dataset *dataset, pc_query query, pc_record **record) {
    uint8_t outcome;
    struct fetch fetch = {
        .dataset = dataset, .queries = &query, .count = 1, .records = record, .outcomes = &outcome};
    TRY(fetch_run(&fetch));
    return fetch_explain(&fetch, 0);
}

static status_t get_parts(pc_dataset *dataset, const pc_query *queries, size_t count, enum part part,
                          pc_record **records) {
    struct fetch fetch = {.dataset = dataset,
                          .queries = queries,
                          .count = count,
                          .part = part,
                          .records = records,
                          .outcomes = malloc(count + 1)};
    if (!fetch.outcomes) {
        memset((void *)records, 0, count * sizeof(pc_record *));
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
    return get_parts(dataset, queries, count, PART_WHOLE, records);
}

pc_status pc_get_shapes(pc_dataset *dataset, const pc_query *queries, size_t count, pc_record **records) {
    return get_parts(dataset, queries, count, PART_HEAD, records);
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
