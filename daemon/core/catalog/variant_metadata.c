#include "variant_metadata.h"

#include "canonical.h"
#include "json_fields.h"
#include "json_reader.h"

json_t *variant_common_fields(const struct variant *variant, const struct generation *generation) {
    json_t *object = json_pack("{s:s, s:b}", "name", variant->identity.name, "shared", variant->shared);
    field_add(&object, "precious", json_boolean(variant->precious));
    field_add_number(&object, "damaged_at", variant->damage.at);
    field_add_number(&object, "lost", variant->damage.lost);
    field_add_number(&object, "owner", variant->owner);
    field_add_number(&object, "generation", generation->id);
    field_add_number(&object, "first_generation", variant->first_generation);
    field_add_number(&object, "revision", variant->revision);
    field_add_number(&object, "last_used", variant->last_used_micros / 1000000);
    field_add_number(&object, "last_used_micros", variant->last_used_micros);
#define X(name) field_add_number(&object, #name, variant->counters.name);
    COUNTERS(X)
#undef X
    return object;
}

status_t variant_to_metadata(const struct variant *variant, const struct generation *generation,
                             struct buffer *metadata) {
    json_auto_t *object = variant_common_fields(variant, generation);
    field_add_number(&object, "transaction", generation->totals.transaction);
    if (variant->draft) {
        field_add_number(&object, "draft", variant->draft->id);
        field_add(&object, "draft_resume", json_string(variant->draft_resume));
    }
    field_add(&object, "hidden", json_boolean(variant->is_hidden));
    field_add_number(&object, "release", variant->release);
    field_add_number(&object, "base", variant->base.version);
    field_add_number(&object, "seen", variant->base.seen);
    if (variant->evidence)
        field_add(&object, "evidence", json_string(variant->evidence));
    if (variant->note) {
        field_add(&object, "note", json_string(variant->note));
        field_add_number(&object, "note_author", variant->note_author);
    }
    field_add(&object, "config", json_string(variant->config));
    if (object)
        canonical_append(metadata, object);
    else
        metadata->failed = true;
    buffer_append_text(metadata, "\n");
    return buffer_status(metadata);
}

static struct slice get_text(const json_t *object, const char *key) {
    return slice_of_text(json_string_value(json_object_get(object, key)));
}

/* False without memory. The caller would remove the files of a draft that was left out. */
static bool restore_extras(struct variant *variant, const json_t *object) {
    uint64_t draft = field_number(object, "draft");
    if (draft && (variant->draft_resume = slice_duplicate(get_text(object, "draft_resume"))))
        variant->draft = generation_new(variant, draft);
    variant->is_hidden = json_is_true(json_object_get(object, "hidden")) ||
                         json_is_true(json_object_get(object, "only_draft"));
    struct slice evidence = get_text(object, "evidence");
    if (evidence.size && !(variant->evidence = slice_duplicate(evidence)))
        return false;
    if (get_text(object, "note").size)
        variant_set_note(variant, slice_duplicate(get_text(object, "note")),
                         (uid_t)field_number(object, "note_author"));
    return (!draft || variant->draft) && (!get_text(object, "note").size || variant->note);
}

/* Neither 0.1.0 nor 0.2.0 writes "release", and only the latter writes "revision". */
static unsigned release_of(const json_t *object) {
    if (json_object_get(object, "release"))
        return (unsigned)field_number(object, "release");
    return json_object_get(object, "revision") ? 2 : 1;
}

status_t variant_from_metadata(struct core *core, struct slice metadata, struct variant **result) {
    json_auto_t *object = NULL;
    if (json_reader_parse(metadata, &object) == ST_NO_MEMORY)
        return ST_NO_MEMORY;
    struct slice name = get_text(object, "name");
    struct slice config = get_text(object, "config");
    uint64_t generation = field_number(object, "generation");
    if (identity_check_name(name) != ST_OK || config.size == 0 || generation == 0)
        return fail(ST_CORRUPT, "its metadata lacks a name, a config or a generation");
    struct variant *variant = variant_new(core, name, config, generation);
    if (!variant)
        return fail_memory();
    if (!restore_extras(variant, object)) {
        generation_release(variant->draft);
        generation_release(variant->current);
        variant_release(variant);
        return fail_memory();
    }
    if (field_number(object, "first_generation"))
        variant->first_generation = field_number(object, "first_generation");
    variant->precious = json_is_true(json_object_get(object, "precious"));
    variant->damage.at = field_number(object, "damaged_at");
    variant->damage.lost = field_number(object, "lost");
    variant->on_disk = true;
    variant->release = release_of(object);
    variant->base = (struct base){field_number(object, "base"), field_number(object, "seen")};
    variant->shared = json_is_true(json_object_get(object, "shared"));
    variant->owner = (uid_t)field_number(object, "owner");
    variant->last_used_micros =
        larger(field_number(object, "last_used") * 1000000, field_number(object, "last_used_micros"));
    variant->revision = field_number(object, "revision");
    variant->saved_transaction = field_number(object, "transaction");
    core->last_id = larger(core->last_id, variant->revision);
#define X(name) variant->counters.name = field_number(object, #name);
    COUNTERS(X)
#undef X
    *result = variant;
    return ST_OK;
}
