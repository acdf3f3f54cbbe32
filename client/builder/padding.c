#include "padding.h"

#include "json_fields.h"
#include "sharing.h"
#include "steps.h"

bool padding_is_found(const struct build *build, const json_t *reply) {
    return field_number(reply, "batching") > field_number(build->function.facts, "batching");
}

status_t padding_forbid(struct build *build, const json_t *reply) {
    json_t *batching = json_object_get(reply, "batching");
    if (field_number(build->function.facts, "batching") == BATCHING_PADDED)
        reporter_say(
            build->reporter,
            "dataset %s: %s, most likely through padding; mask the padding and cut it off each value, or "
            "pass allow_padding=True (--allow-padding). What was so computed is dropped, and the build goes "
            "on in batches that need no padding, which is slower",
            QUOTE_TEXT(pc_dataset_name(build->dataset)), field_text(reply, "finding"));
    json_auto_t *fields = json_pack("{s:O}", "batching", batching);
    if (json_object_update(build->function.facts, fields) != 0 ||
        json_object_update(json_object_get(build->choice, "variant"), fields) != 0)
        return fail_memory();
    bool is_kept = !build->check_only && !pc_dataset_draft(build->dataset);
    return is_kept ? unless(ST_DENIED, evidence_amend(build->dataset, fields)) : ST_OK;
}

/* A host has kept the data of this round alone. */
static status_t want_again(struct build *build, size_t row, size_t first, pc_key_list *keys) {
    struct slice key;
    TRY(plan_load(&build->plan, row, &key, NULL));
    TRY(pc_key_list_add(keys, (pc_bytes){key.data, key.size}));
    plan_row(&build->plan, row)->has_failed = row < first;
    return row < first
               ? plan_reject(&build->plan, row,
                             "it was computed before the padding was found to matter; build again", NULL)
               : ST_OK;
}

/* With the other rows out of the way, those that had records are compared as at a build's start. */
static status_t compare_again(struct build *build, uint8_t *states, pc_key_list *keys) {
    struct plan *plan = &build->plan;
    size_t first = plan->first;
    for (size_t i = 0; i < plan_count(plan); i++) {
        states[i] = plan_row(plan, i)->state;
        plan_row(plan, i)->next_twin = 0;
        if (plan_has_record(plan, i))
            plan_mark(plan, i, ROW_WANTED);
        else if (states[i] == ROW_WANTED || states[i] == ROW_TWIN)
            plan_mark(plan, i, ROW_WAITING);
    }
    plan->first = 0;
    status_t status = build_skip_unchanged(build);
    plan->first = first;
    TRY(status);
    for (size_t i = 0; i < plan_count(plan); i++) {
        if (plan_row(plan, i)->state != ROW_WANTED)
            plan_mark(plan, i, states[i] == ROW_TWIN ? ROW_WANTED : states[i]);
        else
            TRY(want_again(build, i, first, keys));
    }
    return ST_OK;
}

status_t padding_drop(struct build *build) {
    checker_free(build->checker);
    build->checker = NULL;
    TRY(checker_new(build->cache, &build->function, 0, &build->checker));
    SCOPED_BUFFER states = {0};
    SCOPED_KEY_LIST *keys = NULL;
    if (!buffer_extend(&states, plan_count(&build->plan)))
        return fail_memory();
    TRY(pc_key_list_new(&keys));
    status_t status = compare_again(build, states.data, keys);
    if (status == ST_OK && !build->check_only)
        status = sharing_retract(build->dataset, keys, false);
    /* What stays in the remote hits for no build here, and is replaced when this one publishes. */
    return status == ST_DENIED || status == ST_UNAVAILABLE ? ST_OK : status;
}
