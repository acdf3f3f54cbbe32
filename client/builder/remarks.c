#include "remarks.h"

#include "build.h"
#include "doubts.h"
#include "json_fields.h"
#include "text.h"

static void count(json_t **tally, const char *remark, struct slice key) {
    *tally = *tally ? *tally : json_object();
    if (!json_object_get(*tally, remark))
        json_object_set_new(*tally, remark, json_pack("{s:i, s:s}", "count", 0, "key", QUOTE(key)));
    json_t *number = json_object_get(json_object_get(*tally, remark), "count");
    json_integer_set(number, json_integer_value(number) + 1);
}

static void add(struct remarks *remarks, const json_t *reply, struct slice key) {
    const json_t *unknown = json_object_get(reply, "unknown");
    for (size_t i = 0; i < json_array_size(unknown); i++) {
        struct buffer name = {0};
        doubts_name_symbol(&name, json_array_get(unknown, i));
        count(&remarks->unknown, buffer_text(&name), key);
        buffer_fini(&name);
    }
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        count(&remarks->warnings, json_string_value(json_array_get(warnings, i)), key);
}

/* As when a rebuild computes a row again that was accepted before. */
static status_t has_record(struct build *build, size_t row, struct slice key, bool *found) {
    pc_dataset **in_service = &build->remarks.in_service;
    pc_dataset_options options = {.size = sizeof options, .config = pc_dataset_config(build->dataset)};
    if (!*in_service)
        TRY(pc_dataset_new(build->cache, pc_dataset_name(build->dataset), &options, in_service));
    return pc_contains(*in_service, &(pc_query){{key.data, key.size}, &plan_row(&build->plan, row)->source},
                       1, found);
}

status_t remarks_judge(struct build *build, size_t row, struct slice key, const json_t *reply) {
    if (doubts_refuse(reply) == ST_OK)
        return ST_OK;
    struct formatted doubt = text_format("%s", failure_text());
    bool stays = build->options.lenient != NULL;
    TRY(stays || build->options.strict ? ST_OK : has_record(build, row, key, &stays));
    if (!stays)
        return fail(ST_BAD_VALUE, "%s. --lenient stores the row as it is", doubt.text);
    add(&build->remarks, reply, key);
    return ST_OK;
}

void remarks_report(struct remarks *remarks, const struct reporter *reporter) {
    for (void *at = json_object_iter(remarks->unknown); at;
         at = json_object_iter_next(remarks->unknown, at)) {
        uint64_t times = field_number(json_object_iter_value(at), "count");
        reporter_say(reporter,
                     "warning: the symbol table lacks %s, which was left out %ju time%s, first in %s",
                     json_object_iter_key(at), (uintmax_t)times, plural(times),
                     field_text(json_object_iter_value(at), "key"));
    }
    for (void *at = json_object_iter(remarks->warnings); at;
         at = json_object_iter_next(remarks->warnings, at)) {
        uint64_t rows = field_number(json_object_iter_value(at), "count");
        reporter_say(reporter, "warning: in %ju row%s, first in %s: %s", (uintmax_t)rows, plural(rows),
                     field_text(json_object_iter_value(at), "key"), json_object_iter_key(at));
    }
    remarks_fini(remarks);
}

void remarks_fini(struct remarks *remarks) {
    json_decref(remarks->unknown);
    json_decref(remarks->warnings);
    pc_dataset_free(remarks->in_service);
    *remarks = (struct remarks){0};
}
