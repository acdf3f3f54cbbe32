#include "row_warnings.h"

#include "doubts.h"
#include "json_fields.h"
#include "text.h"

static void count(json_t **tally, const char *warning, struct slice key) {
    *tally = *tally ? *tally : json_object();
    if (!json_object_get(*tally, warning))
        json_object_set_new(*tally, warning, json_pack("{s:i, s:s}", "count", 0, "key", QUOTE(key)));
    json_t *number = json_object_get(json_object_get(*tally, warning), "count");
    json_integer_set(number, json_integer_value(number) + 1);
}

static void add(struct row_warnings *warned, const json_t *reply, struct slice key) {
    const json_t *unknown = json_object_get(reply, "unknown");
    for (size_t i = 0; i < json_array_size(unknown); i++) {
        SCOPED_BUFFER name = {0};
        doubts_name_symbol(&name, json_array_get(unknown, i));
        count(&warned->unknown, buffer_text(&name), key);
    }
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        count(&warned->warnings, json_string_value(json_array_get(warnings, i)), key);
}

/* As when a rebuild computes a row again that was accepted before. */
static status_t has_record(struct row_warnings *warned, struct build *build, size_t row, struct slice key,
                           bool *found) {
    if (!warned->in_service)
        TRY(build_open_variant(build, pc_dataset_config(build->dataset), (pc_dataset_options){0},
                               &warned->in_service));
    return pc_contains(warned->in_service,
                       &(pc_query){{key.data, key.size}, &plan_row(&build->plan, row)->source}, 1, found);
}

status_t row_warnings_judge(struct row_warnings *warned, struct build *build, size_t row, struct slice key,
                            const json_t *reply) {
    if (doubts_refuse(reply) == ST_OK)
        return ST_OK;
    struct formatted warning = text_format("%s", failure_text());
    bool stays = build->options.lenient != NULL;
    TRY(stays || build->options.strict ? ST_OK : has_record(warned, build, row, key, &stays));
    if (!stays)
        return fail(ST_BAD_VALUE, "%s. --lenient stores the row as it is", warning.text);
    add(warned, reply, key);
    return ST_OK;
}

void row_warnings_report(struct row_warnings *warned, const struct reporter *reporter) {
    for (void *at = json_object_iter(warned->unknown); at; at = json_object_iter_next(warned->unknown, at)) {
        uint64_t times = field_number(json_object_iter_value(at), "count");
        reporter_say(reporter,
                     "warning: the symbol table lacks %s, which was left out %ju time%s, first in %s",
                     json_object_iter_key(at), (uintmax_t)times, plural(times),
                     field_text(json_object_iter_value(at), "key"));
    }
    for (void *at = json_object_iter(warned->warnings); at;
         at = json_object_iter_next(warned->warnings, at)) {
        uint64_t rows = field_number(json_object_iter_value(at), "count");
        reporter_say(reporter, "warning: in %ju row%s, first in %s: %s", (uintmax_t)rows, plural(rows),
                     field_text(json_object_iter_value(at), "key"), json_object_iter_key(at));
    }
    json_decref(warned->unknown);
    json_decref(warned->warnings);
    pc_dataset_free(warned->in_service);
}
