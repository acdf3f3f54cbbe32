#include "lower_case.h"

#include "capitals.h"
#include "json_fields.h"

static bool applies(const struct build *build) {
    return build->options.espeak && !build->options.lenient;
}

/* A row that is bad, or that crashes the worker, has no IDs. It is rejected in its turn. */
static status_t ask(struct producer *producer, struct slice text, bool as_typed, json_t **reply) {
    status_t status = producer_ask(
        producer, json_pack("{s:s%, s:b}", "text", text.data, text.size, "as_typed", as_typed), reply);
    return status == ST_IO && (*reply || !producer->workers->pid) ? ST_OK : status;
}

status_t lower_case_note_row(struct build *build, struct slice text) {
    struct producer *producer = &build->producer;
    if (!applies(build) || producer->needs_lower_case || !utf8_valid(text) || !capitals_only(text))
        return ST_OK;
    json_auto_t *lowered = NULL;
    json_auto_t *typed = NULL;
    TRY(ask(producer, text, false, &lowered));
    TRY(ask(producer, text, true, &typed));
    const json_t *ids = json_object_get(lowered, "ids");
    producer->needs_lower_case = ids && !json_equal(ids, json_object_get(typed, "ids"));
    return ST_OK;
}

status_t lower_case_settle(struct build *build, const json_t *entries, const json_t *replaced) {
    if (!applies(build))
        return ST_OK;
    struct producer *producer = &build->producer;
    producer->says_lower_case = true;
    bool is_wanted = producer->needs_lower_case || (replaced && build_is_sibling(build, replaced));
    for (size_t i = 0; i < json_array_size(entries) && !is_wanted && !replaced; i++)
        is_wanted = field_number(json_array_get(entries, i), "records") &&
                    build_is_sibling(build, json_array_get(entries, i));
    producer->says_lower_case = is_wanted;
    return is_wanted ? build_reopen(build, uses_config(&build->uses, producer)) : ST_OK;
}
