#include "variant_metadata.h"

#include <math.h>

#include "canonical.h"
#include "json_reader.h"
#include "text.h"

/* Takes over `value`. Without memory for a field the whole object becomes NULL, so none is ever left out. */
static void add(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) == 0)
        return;
    json_decref(*object);
    *object = NULL;
}

static void add_number(json_t **object, const char *key, uint64_t number) {
    add(object, key, json_integer((json_int_t)number));
}

static uint64_t get_number(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static json_t *common_fields(const struct generation *generation) {
    const struct variant *variant = generation->variant;
    json_t *object = json_pack("{s:s, s:b}", "name", variant->identity.name, "shared", variant->shared);
    add(&object, "precious", json_boolean(variant->precious));
    add_number(&object, "damaged_at", variant->damage.at);
    add_number(&object, "lost", variant->damage.lost);
    add_number(&object, "owner", variant->owner);
    add_number(&object, "generation", generation->id);
    add_number(&object, "first_generation", variant->first_generation);
    add_number(&object, "revision", variant->revision);
    add_number(&object, "last_used", variant->last_used_micros / 1000000);
    add_number(&object, "last_used_micros", variant->last_used_micros);
#define X(name) add_number(&object, #name, variant->counters.name);
    COUNTERS(X)
#undef X
    return object;
}

status_t variant_to_metadata(const struct generation *generation, struct buffer *metadata) {
    const struct variant *variant = generation->variant;
    json_t *object = common_fields(generation);
    add_number(&object, "transaction", generation->totals.transaction);
    if (variant->draft) {
        add_number(&object, "draft", variant->draft->id);
        add(&object, "draft_resume", json_string(variant->draft_resume));
        add(&object, "only_draft", json_boolean(variant->only_draft));
    }
    if (variant->note) {
        add(&object, "note", json_string(variant->note));
        add_number(&object, "note_author", variant->note_author);
    }
    add(&object, "config", json_string(variant->config));
    if (object)
        canonical_append(metadata, object);
    else
        metadata->failed = true;
    json_decref(object);
    buffer_append_text(metadata, "\n");
    return buffer_status(metadata);
}

static struct slice get_text(const json_t *object, const char *key) {
    return slice_of_text(json_string_value(json_object_get(object, key)));
}

/* False without memory. The caller would remove the files of a draft that was left out. */
static bool restore_extras(struct variant *variant, const json_t *object) {
    uint64_t draft = get_number(object, "draft");
    if (draft && (variant->draft_resume = slice_duplicate(get_text(object, "draft_resume"))))
        variant->draft = generation_new(variant, draft);
    variant->only_draft = json_is_true(json_object_get(object, "only_draft"));
    if (get_text(object, "note").size)
        variant_set_note(variant, slice_duplicate(get_text(object, "note")),
                         (uid_t)get_number(object, "note_author"));
    return (!draft || variant->draft) && (!get_text(object, "note").size || variant->note);
}

static status_t from_object(struct core *core, const json_t *object, struct variant **result) {
    struct slice name = get_text(object, "name");
    struct slice config = get_text(object, "config");
    uint64_t generation = get_number(object, "generation");
    if (identity_check_name(name) != ST_OK || config.size == 0 || generation == 0)
        return fail(ST_CORRUPT, "its metadata lacks a name, a config or a generation");
    struct variant *variant = variant_new(core, name, config);
    if (!variant || !(variant->current = generation_new(variant, generation))) {
        variant_release(variant);
        return fail_memory();
    }
    if (!restore_extras(variant, object)) {
        generation_release(variant->draft);
        generation_release(variant->current);
        variant_release(variant);
        return fail_memory();
    }
    if (get_number(object, "first_generation"))
        variant->first_generation = get_number(object, "first_generation");
    variant->precious = json_is_true(json_object_get(object, "precious"));
    variant->damage.at = get_number(object, "damaged_at");
    variant->damage.lost = get_number(object, "lost");
    variant->on_disk = true;
    variant->shared = json_is_true(json_object_get(object, "shared"));
    variant->owner = (uid_t)get_number(object, "owner");
    variant->last_used_micros =
        larger(get_number(object, "last_used") * 1000000, get_number(object, "last_used_micros"));
    variant->revision = get_number(object, "revision");
    variant->saved_transaction = get_number(object, "transaction");
    core->last_id = larger(core->last_id, variant->revision);
#define X(name) variant->counters.name = get_number(object, #name);
    COUNTERS(X)
#undef X
    *result = variant;
    return ST_OK;
}

status_t variant_from_metadata(struct core *core, struct slice metadata, struct variant **variant) {
    json_t *object;
    if (json_reader_parse(metadata, &object) == ST_NO_MEMORY)
        return ST_NO_MEMORY;
    status_t status = from_object(core, object, variant);
    json_decref(object);
    return status;
}

/* A build stays complete only while the records that it counted are there. */
static json_t *build_status(const struct variant *variant) {
    json_t *note = NULL;
    if (variant->note && canonical_parse(slice_of_text(variant->note), &note) == ST_NO_MEMORY)
        return NULL;
    if (!json_is_object(note))
        return note ? note : json_null();
    add_number(&note, "uid", variant->note_author);
    if (variant->current->totals.records < get_number(note, "records"))
        add(&note, "complete", json_false());
    return note;
}

static json_t *rebuild_status(const struct variant *variant) {
    if (!variant->draft)
        return json_null();
    return json_pack("{s:b, s:I}", "running", variant->rebuilder != NULL, "records",
                     (json_int_t)variant->draft->totals.records);
}

json_t *variant_status(const struct variant *variant, uid_t asker) {
    json_t *object = common_fields(variant->current);
    json_t *config = NULL;
    if (canonical_parse(slice_of_text(variant->config), &config) != ST_BAD_ARGUMENT)
        add(&object, "config", config);
    add(&object, "fingerprint", json_string(variant->identity.fingerprint));
    add(&object, "build", build_status(variant));
    add(&object, "own_build", json_boolean(variant->note && variant->note_author == asker));
    add(&object, "damaged", json_boolean(variant->current->damaged));
    add(&object, "rebuild", rebuild_status(variant));
    const struct totals *totals = &variant->current->totals;
    const struct counters *counters = &variant->counters;
    double mean_micros =
        counters->computed ? (double)counters->compute_micros / (double)counters->computed : 0;
    add(&object, "seconds_saved", json_real(round((double)counters->hits * mean_micros) / 1e6));
    add_number(&object, "records", totals->records);
    add_number(&object, "bytes", totals->bytes);
    add_number(&object, "file_bytes", totals->file_bytes);
    return object;
}
