#include "python_worker.h"

#include <stdlib.h>

#include "canonical.h"
#include "json_fields.h"

enum { SAMPLED_ROWS = 64, MOST_COPIES = 16 };

static status_t append_row(struct build *build, size_t index, struct buffer *out) {
    struct slice key;
    struct slice request;
    TRY(plan_load(&build->plan, index, &key, &request));
    buffer_append_text(out, "[");
    canonical_append_string(out, key);
    buffer_append_text(out, ",\"");
    buffer_append_hex(out, slice_of(&plan_row(&build->plan, index)->source, sizeof(pc_source)));
    buffer_append_text(out, "\",");
    buffer_append(out, request.data, request.size);
    buffer_append_text(out, "]");
    return buffer_status(out);
}

/* Each is a text of JSON, since a dict's order would not survive being written again. NULL on failure. */
static json_t *describe_row(struct build *build, size_t index) {
    SCOPED_BUFFER text = {0};
    return append_row(build, index, &text) == ST_OK ? json_string(buffer_text(&text)) : NULL;
}

static status_t ask_for_code(void *build, struct slice name, uint64_t *digest) {
    json_auto_t *reply = NULL;
    TRY(producer_ask(&((struct build *)build)->producer,
                     json_pack("{s:s%}", "code_for", name.data, name.size), &reply));
    *digest = field_hex(reply, "code");
    return json_is_null(json_object_get(reply, "code")) ? ST_MISS : ST_OK;
}

/* Adds the fields of `coded`, whose texts need not be UTF-8. */
static status_t add_from_hex(json_t *object, json_t *coded) {
    SCOPED_BUFFER text = {0};
    const char *name;
    json_t *hex;
    int failed = 0;
    json_object_foreach (coded, name, hex) {
        text.size = 0;
        buffer_append_from_hex(&text, field_text(coded, name));
        failed |= json_object_set_new(object, name, json_string_nocheck(buffer_text(&text)));
    }
    return failed ? fail_memory() : buffer_status(&text);
}

status_t python_choose_variant(struct build *build, const json_t *replaced) {
    if (!build->producer.type->calls_function || producer_stores_itself(&build->producer))
        return ST_OK;
    json_t *rows = json_array();
    size_t total = plan_count(&build->plan);
    for (size_t i = 0; i < total; i += total / SAMPLED_ROWS + 1)
        if (plan_row(&build->plan, i)->state == ROW_WANTED)
            json_array_append_new(rows, describe_row(build, i));
    json_t *config = json_loads(pc_dataset_config(build->dataset), JSON_ALLOW_NUL, NULL);
    const char *corpus =
        replaced ? json_string_value(json_object_get(json_object_get(replaced, "config"), CORPUS_KEY))
                 : build->corpus;
    if (corpus)
        field_add(&config, CORPUS_KEY, json_string(corpus));
    json_t *request =
        json_pack("{s:s, s:o, s:o, s:O?, s:b}", "name", pc_dataset_name(build->dataset), "config", config,
                  "choose", rows, "replaces", json_object_get(replaced, "config"), "allow_padding",
                  build->options.allow_padding != NULL);
    json_decref(build->choice);
    build->choice = NULL;
    TRY(producer_ask(&build->producer, request, &build->choice));
    TRY(build_reopen(build, strdup(field_text(build->choice, "config"))));
    json_t *facts = json_object_get(build->choice, "function");
    json_object_set_new(facts, "environment", json_object());
    TRY(add_from_hex(json_object_get(facts, "environment"), json_object_get(build->choice, "environment")));
    TRY(add_from_hex(facts, json_object_get(build->choice, "origin")));
    build_set_function(build, (struct function){json_incref(facts), ask_for_code, build});
    build->row = field_hex(build->choice, "row");
    return checker_new(build->cache, &build->function, field_number(build->choice, "checks"),
                       &build->checker);
}

static json_t *describe_checked(const struct build *build) {
    return json_pack("{s:s++, s:I}", "address", pc_dataset_name(build->dataset), "@",
                     pc_dataset_fingerprint(build->dataset), "batch_size",
                     (json_int_t)smaller(build->producer.batch_size, MOST_COPIES));
}

static void append_field(struct buffer *out, const char *name, const json_t *value) {
    if (!value)
        return;
    buffer_printf(out, ",\"%s\":", name);
    canonical_append(out, value);
}

status_t build_append_request(struct build *build, const struct task *tasks, size_t count, bool will_store,
                              struct buffer *out) {
    if (!build->producer.type->calls_function) {
        struct slice key;
        struct slice request;
        TRY(plan_load(&build->plan, tasks->number, &key, &request));
        buffer_append(out, request.data, request.size);
        buffer_append_text(out, "\n");
        return buffer_status(out);
    }
    buffer_append_text(out, "{\"compute\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_append(out, ",", i > 0);
        TRY(append_row(build, tasks[i].number, out));
    }
    buffer_append_text(out, "]");
    if (will_store) {
        append_field(out, "variant", json_object_get(build->choice, "variant"));
    } else if (build->producer.batch_size) {
        json_auto_t *checked = describe_checked(build);
        append_field(out, "checked", checked);
    }
    buffer_append_text(out, "}\n");
    return buffer_status(out);
}
