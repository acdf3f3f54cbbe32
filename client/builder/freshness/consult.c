#include "consult.h"

#include "canonical.h"
#include "evidence.h"
#include "json_fields.h"
#include "turns.h"

enum { SAMPLED_ROWS = 64, ROWS_AT_ONCE = 512 };

/* NULL on failure. */
static json_t *describe_row(struct build *build, size_t index) {
    struct slice key;
    struct slice request;
    const struct row *row = plan_row(&build->plan, index);
    json_t *described = NULL;
    if (plan_load(&build->plan, index, &key, &request) == ST_OK)
        described = json_pack("{s:[s%], s:s, s:o}", "keys", key.data, key.size, "source",
                              checksum_text(row->source.digest).text, "arguments",
                              json_loadb((const char *)request.data, request.size, JSON_ALLOW_NUL, NULL));
    for (size_t twin = row->next_twin; described && twin; twin = plan_row(&build->plan, twin)->next_twin)
        if (plan_load(&build->plan, twin, &key, NULL) == ST_OK)
            json_array_append_new(json_object_get(described, "keys"),
                                  json_stringn((const char *)key.data, key.size));
    return described;
}

/* NULL unless the worker has chosen it. */
static json_t *describe_variant(const struct build *build) {
    return build->choice ? json_pack("{s:s, s:s, s:s}", "name", pc_dataset_name(build->dataset),
                                     "fingerprint", pc_dataset_fingerprint(build->dataset), "entry",
                                     field_text(build->choice, "entry"))
                         : NULL;
}

status_t consult_choose(struct build *build, const json_t *replaced) {
    if (!build->producer.type->follows_itself || producer_stores_itself(&build->producer))
        return ST_OK;
    json_t *rows = json_array();
    size_t total = plan_count(&build->plan);
    for (size_t i = 0; i < total; i += total / SAMPLED_ROWS + 1)
        if (plan_row(&build->plan, i)->state == ROW_WANTED)
            json_array_append_new(rows, describe_row(build, i));
    json_t *request = json_pack("{s:s, s:o, s:o, s:O*}", "name", pc_dataset_name(build->dataset), "config",
                                json_loads(pc_dataset_config(build->dataset), JSON_ALLOW_NUL, NULL), "choose",
                                rows, "replaces", json_object_get(replaced, "config"));
    TRY(producer_ask(&build->producer, request, &build->choice));
    return build_reopen(build, strdup(field_text(build->choice, "config")));
}

static status_t drop_if_stale(struct build *build, const size_t *indices, size_t count) {
    json_t *rows = json_array();
    bool whole = true;
    for (size_t i = 0; i < count; i++)
        whole &= json_array_append_new(rows, describe_row(build, indices[i])) == 0;
    json_t *reply = NULL;
    status_t status = producer_ask(
        &build->producer,
        whole ? json_pack("{s:O, s:o}", "stale", rows, "variant", describe_variant(build)) : NULL, &reply);
    const json_t *stale = json_object_get(reply, "stale");
    pc_bytes keys[ROWS_AT_ONCE];
    size_t dropped = smaller(json_array_size(stale), count);
    for (size_t i = 0; i < dropped; i++) {
        size_t number = (size_t)json_integer_value(json_array_get(stale, i)) % count;
        const json_t *key = json_array_get(json_object_get(json_array_get(rows, number), "keys"), 0);
        keys[i] = (pc_bytes){json_string_value(key), json_string_length(key)};
        plan_mark(&build->plan, indices[number], ROW_WANTED);
        plan_row(&build->plan, indices[number])->is_stale = true;
    }
    /* The note of a row's new inputs must never stand beside its old record. */
    if (dropped && !build->check_only)
        status = pc_delete(build->dataset, keys, dropped, NULL);
    json_decref(reply);
    json_decref(rows);
    return status;
}

status_t consult_drop_stale(struct build *build) {
    size_t indices[ROWS_AT_ONCE];
    size_t count = 0;
    size_t total = json_is_true(json_object_get(build->choice, "has_inputs")) ? plan_count(&build->plan) : 0;
    for (size_t i = build->plan.first; i < total; i++) {
        if (plan_row(&build->plan, i)->state == ROW_UNCHANGED && turns_has_row(build, i))
            indices[count++] = i;
        if (count == ROWS_AT_ONCE || (count && i + 1 == total)) {
            TRY(drop_if_stale(build, indices, count));
            count = 0;
        }
    }
    return ST_OK;
}

status_t consult_append_request(struct build *build, const struct task *tasks, size_t count, bool will_store,
                                struct buffer *out) {
    if (!build->producer.type->calls_function) {
        struct slice key;
        struct slice request;
        TRY(plan_load(&build->plan, tasks->number, &key, &request));
        buffer_append(out, request.data, request.size);
        buffer_append_text(out, "\n");
        return buffer_status(out);
    }
    json_t *request =
        json_pack("{s:[], s:o*}", "compute", "variant", will_store ? describe_variant(build) : NULL);
    bool whole = !(will_store && build->choice) || json_object_get(request, "variant");
    for (size_t i = 0; i < count && whole; i++)
        whole = json_array_append_new(json_object_get(request, "compute"),
                                      describe_row(build, tasks[i].number)) == 0;
    if (whole)
        canonical_append(out, request);
    buffer_append_text(out, "\n");
    json_decref(request);
    return whole ? buffer_status(out) : fail(ST_IO, "cannot describe a row: %s", failure_text());
}

status_t consult_note_swap(struct build *build) {
    return build->choice ? evidence_adopt(build->cache, build->dataset, field_text(build->choice, "entry"))
                         : ST_OK;
}
