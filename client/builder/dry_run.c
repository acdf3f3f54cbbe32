#include "dry_run.h"

#include "json_fields.h"
#include "record.h"
#include "rivals.h"

struct counting {
    struct build *build;
    const struct row *row;
    bool is_new_variant;
};

static status_t count_row(void *context, size_t index, const struct record *head) {
    (void)index;
    const struct counting *counting = context;
    enum reason reason = !head ? (counting->is_new_variant ? REASON_VARIANT : REASON_NEW)
                         : record_has_source(head, slice_of(&counting->row->source, sizeof(pc_source)))
                             ? REASON_INPUT
                             : REASON_ROW;
    counting->build->reasons[reason]++;
    return ST_OK;
}

static status_t has_only_other_variants(struct build *build, bool *is_new) {
    json_auto_t *entries = NULL;
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    TRY(records ? ST_OK : variants_list(build->cache, pc_dataset_name(build->dataset), true, &entries));
    *is_new = false;
    for (size_t i = 0; i < json_array_size(entries); i++)
        *is_new |= field_number(json_array_get(entries, i), "records") > 0;
    return ST_OK;
}

static status_t count_round(struct counting *counting) {
    struct plan *plan = &counting->build->plan;
    for (size_t i = plan->first; i < plan_count(plan); i++) {
        struct slice key;
        if ((counting->row = plan_row(plan, i))->state != ROW_WANTED)
            continue;
        TRY(plan_load(plan, i, &key, NULL));
        status_t status =
            counting->is_new_variant
                ? count_row(counting, 0, NULL)
                : dataset_visit_heads(counting->build->dataset, &(pc_query){.key = {key.data, key.size}}, 1,
                                      count_row, counting);
        TRY(status == ST_NO_DATASET ? ST_OK : status);
        plan_mark(plan, i, ROW_STORED);
    }
    return ST_OK;
}

status_t dry_run(struct build *build) {
    struct counting counting = {.build = build};
    TRY(has_only_other_variants(build, &counting.is_new_variant));
    TRY(count_round(&counting));
    while (build->has_more_rows) {
        TRY(build_read(build));
        TRY(build_skip_unchanged(build));
        TRY(rivals_settle_lacking(build, true));
        TRY(count_round(&counting));
    }
    return ST_OK;
}
