#include "variant_status.h"

#include <math.h>

#include "canonical.h"
#include "clients.h"
#include "json_fields.h"
#include "variant_metadata.h"

/* A build stays complete only while the records that it counted are there. */
static json_t *build_status(const struct variant *variant) {
    json_t *note = NULL;
    if (variant->note && canonical_parse(slice_of_text(variant->note), &note) == ST_NO_MEMORY)
        return NULL;
    if (!json_is_object(note))
        return note ? note : json_null();
    field_add_number(&note, "uid", variant->note_author);
    if (variant->current->totals.records < field_number(note, "records"))
        field_add(&note, "complete", json_false());
    return note;
}

static json_t *rebuild_status(const struct variant *variant) {
    if (!variant->draft)
        return json_null();
    return json_pack("{s:b, s:I}", "running", variant->rebuilder != NULL, "records",
                     (json_int_t)variant->draft->totals.records);
}

json_t *variant_status(const struct variant *variant, uid_t asker) {
    json_t *object = variant_common_fields(variant->current);
    json_t *config = NULL;
    if (canonical_parse(slice_of_text(variant->config), &config) != ST_BAD_ARGUMENT)
        field_add(&object, "config", config);
    field_add(&object, "fingerprint", json_string(variant->identity.fingerprint));
    field_add(&object, "build", build_status(variant));
    field_add(&object, "own_build", json_boolean(variant->note && variant->note_author == asker));
    field_add(&object, "damaged", json_boolean(variant->current->damaged));
    field_add(&object, "rebuild", rebuild_status(variant));
    const struct totals *totals = &variant->current->totals;
    const struct counters *counters = &variant->counters;
    double mean_micros =
        counters->computed ? (double)counters->compute_micros / (double)counters->computed : 0;
    field_add(&object, "seconds_saved", json_real(round((double)counters->hits * mean_micros) / 1e6));
    field_add_number(&object, "records", totals->records);
    field_add_number(&object, "bytes", totals->bytes);
    field_add_number(&object, "uncompressed_bytes", totals->bytes + totals->saved_bytes);
    field_add_number(&object, "file_bytes", totals->file_bytes);
    return object;
}

json_t *variant_description(const struct variant *variant, uid_t asker) {
    json_t *object = variant_status(variant, asker);
    json_t *evidence = NULL;
    if (variant->evidence && canonical_parse(slice_of_text(variant->evidence), &evidence) != ST_BAD_ARGUMENT)
        field_add(&object, "evidence", evidence);
    field_add(&object, "may_store", json_boolean(variant_may_store(variant, asker)));
    field_add(&object, "may_change", json_boolean(variant_may_change(variant, asker)));
    field_add_number(&object, "base", variant->base.version);
    field_add_number(&object, "seen", variant->base.seen);
    field_add_number(&object, "unpublished_puts", variant_unpublished(variant, MARK_PUT));
    field_add_number(&object, "unpublished_results", variant_unpublished(variant, MARK_RESULT));
    field_add(&object, "is_open", json_boolean(clients_any_has_open(variant)));
    field_add(&object, "is_hidden", json_boolean(!variant_exists(variant)));
    if (variant->release)
        field_add_number(&object, "release", variant->release);
    return object;
}
