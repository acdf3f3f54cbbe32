#include "variant_json.h"

#include <math.h>

#include "canonical.h"
#include "text.h"

static void add_number(json_t *object, const char *key, uint64_t number) {
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

static uint64_t get_number(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static json_t *common_fields(const struct generation *generation) {
    const struct variant *variant = generation->variant;
    json_t *object = json_pack("{s:s, s:b}", "name", variant->identity.name, "shared", variant->shared);
    add_number(object, "owner", variant->owner);
    add_number(object, "generation", generation->id);
    add_number(object, "last_used", variant->last_used);
#define X(name) add_number(object, #name, variant->counters.name);
    COUNTERS(X)
#undef X
    return object;
}

status_t variant_describe(const struct generation *generation, struct buffer *description) {
    const struct variant *variant = generation->variant;
    json_t *object = common_fields(generation);
    if (json_object_set_new(object, "config", json_string(variant->config)) == 0)
        canonical_append(description, object);
    else
        description->failed = true;
    json_decref(object);
    buffer_append_text(description, "\n");
    return buffer_status(description);
}

static status_t from_object(struct core *core, const json_t *object, struct variant **result) {
    struct slice name = slice_of_text(json_string_value(json_object_get(object, "name")));
    struct slice config = slice_of_text(json_string_value(json_object_get(object, "config")));
    uint64_t generation = get_number(object, "generation");
    if (identity_check_name(name) != ST_OK || config.size == 0 || generation == 0)
        return fail(ST_CORRUPT, "its description lacks a name, a config or a generation");
    struct variant *variant = variant_new(core, name, config);
    if (!variant || !(variant->current = generation_new(variant, generation))) {
        variant_release(variant);
        return fail_memory();
    }
    variant->on_disk = true;
    variant->shared = json_is_true(json_object_get(object, "shared"));
    variant->owner = (uid_t)get_number(object, "owner");
    variant->last_used = get_number(object, "last_used");
#define X(name) variant->counters.name = get_number(object, #name);
    COUNTERS(X)
#undef X
    *result = variant;
    return ST_OK;
}

status_t variant_from_description(struct core *core, struct slice description, struct variant **variant) {
    json_t *object = json_loadb((const char *)description.data, description.size, 0, NULL);
    status_t status = from_object(core, object, variant);
    json_decref(object);
    return status;
}

json_t *variant_status(const struct variant *variant) {
    json_t *object = common_fields(variant->current);
    json_t *config = NULL;
    if (canonical_parse(slice_of_text(variant->config), &config) == ST_OK)
        json_object_set_new(object, "config", config);
    json_object_set_new(object, "fingerprint", json_string(variant->identity.fingerprint));
    const struct totals *totals = &variant->current->totals;
    const struct counters *counters = &variant->counters;
    double mean_micros =
        counters->computed ? (double)counters->compute_micros / (double)counters->computed : 0;
    json_object_set_new(object, "seconds_saved",
                        json_real(round((double)counters->hits * mean_micros) / 1e6));
    add_number(object, "records", totals->records);
    add_number(object, "bytes", totals->bytes);
    add_number(object, "file_bytes", totals->file_bytes);
    return object;
}
