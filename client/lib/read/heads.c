/* Goes through the heads of many records. */
#include "fetch_run.h"

static status_t visit_some(pc_dataset *dataset, const pc_query *queries, size_t count, size_t first,
                           head_visitor *visit, void *context) {
    SCOPED_CHUNK chunk = {0};
    TRY(fetch_run(chunk_prepare(&chunk, dataset, queries, count, PART_HEAD)));
    for (size_t i = 0; i < count; i++)
        TRY(chunk.outcomes[i] == OUTCOME_CORRUPT ? fetch_explain(&chunk.fetch, i)
                                                 : visit(context, first + i, chunk_head(&chunk, i)));
    return chunk.fetch.no_dataset ? ST_NO_DATASET : ST_OK;
}

status_t dataset_visit_heads(pc_dataset *dataset, const pc_query *queries, size_t count, head_visitor *visit,
                             void *context) {
    for (size_t done = 0; done < count; done += KEYS_AT_ONCE)
        TRY(visit_some(dataset, queries + done, smaller(count - done, KEYS_AT_ONCE), done, visit, context));
    return ST_OK;
}

status_t dataset_visit_keys(pc_dataset *dataset, const pc_key_list *keys, head_visitor *visit,
                            void *context) {
    /* The first few go through the socket, which brings the table for the rest. */
    for (size_t done = 0, count; done < pc_key_list_count(keys); done += count) {
        pc_query queries[KEYS_AT_ONCE];
        count = key_list_queries(keys, done, smaller(done + 1, KEYS_AT_ONCE), queries);
        TRY(patience_check(&dataset->cache->patience));
        TRY(visit_some(dataset, queries, count, done, visit, context));
    }
    return ST_OK;
}

static status_t take_value(void *digests, size_t index, const struct record *head) {
    ((uint64_t *)digests)[index] = head ? record_value_digest(head) : 0;
    return ST_OK;
}

status_t dataset_value_digests(pc_dataset *dataset, const pc_query *queries, size_t count,
                               uint64_t *digests) {
    memset(digests, 0, count * sizeof *digests);
    return dataset_visit_heads(dataset, queries, count, take_value, digests);
}
