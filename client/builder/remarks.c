#include "remarks.h"

#include "json_fields.h"
#include "text.h"

static void count(json_t **tally, const char *remark, struct slice key) {
    *tally = *tally ? *tally : json_object();
    if (!json_object_get(*tally, remark))
        json_object_set_new(*tally, remark, json_pack("{s:i, s:s}", "count", 0, "key", QUOTE(key)));
    json_t *number = json_object_get(json_object_get(*tally, remark), "count");
    json_integer_set(number, json_integer_value(number) + 1);
}

void remarks_add(struct remarks *remarks, const json_t *reply, struct slice key) {
    const json_t *unknown = json_object_get(reply, "unknown");
    for (size_t i = 0; i < json_array_size(unknown); i++) {
        struct buffer name = {0};
        uint32_t code_point = (uint32_t)json_integer_value(json_array_get(unknown, i));
        buffer_printf(&name, "U+%04X \"", code_point);
        utf8_append(&name, code_point);
        buffer_append_text(&name, "\"");
        count(&remarks->unknown, buffer_text(&name), key);
        buffer_fini(&name);
    }
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        count(&remarks->warnings, json_string_value(json_array_get(warnings, i)), key);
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
        reporter_say(reporter, "warning: in %ju row%s, first in %s: %s. --strict makes such rows bad",
                     (uintmax_t)rows, plural(rows), field_text(json_object_iter_value(at), "key"),
                     json_object_iter_key(at));
    }
    remarks_fini(remarks);
}

void remarks_fini(struct remarks *remarks) {
    json_decref(remarks->unknown);
    json_decref(remarks->warnings);
    *remarks = (struct remarks){0};
}
