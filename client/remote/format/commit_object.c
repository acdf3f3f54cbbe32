#include "commit_object.h"

#include <inttypes.h>
#include <stdlib.h>

#include "checksum.h"
#include "json_fields.h"
#include "text.h"

/* Sixteen hex digits and a line end. */
enum { CHECKSUM_LINE = 17 };

static json_t *object_to_json(struct object object, uint64_t keys) {
    return json_pack("[I, I, I, I]", (json_int_t)object.tag, (json_int_t)object.checksum,
                     (json_int_t)object.size, (json_int_t)keys);
}

static uint64_t number_at(const json_t *array, size_t index) {
    return (uint64_t)json_integer_value(json_array_get(array, index));
}

static struct object object_from_json(const json_t *array) {
    return (struct object){number_at(array, 0), number_at(array, 1), number_at(array, 2)};
}

static status_t read_fields(const json_t *fields, struct commit *commit) {
    if (field_number(fields, "format") > REMOTE_FORMAT)
        return fail(ST_UNSUPPORTED, "it was written by a later release of phonocache; upgrade this one");
#define X(name) commit->name = field_number(fields, #name);
    COMMIT_NUMBERS(X)
#undef X
    const json_t *segments = json_object_get(fields, "segments");
    commit->outdated = object_from_json(json_object_get(fields, "outdated"));
    commit->segment_count = json_array_size(segments);
    if (!json_is_array(segments) || commit->segment_count > MAX_SEGMENTS || !commit->version ||
        !commit->first || commit->first > commit->number || commit->changed > commit->number)
        return fail(ST_CORRUPT, "it is malformed");
    for (size_t i = 0; i < commit->segment_count; i++) {
        const json_t *segment = json_array_get(segments, i);
        commit->segments[i] = (struct segment_name){object_from_json(segment), number_at(segment, 3)};
    }
    json_t *evidence = json_object_get(fields, "evidence");
    commit->evidence = json_is_object(evidence) ? json_incref(evidence) : NULL;
    return ST_OK;
}

status_t commit_parse(struct slice bytes, uint64_t seed, struct commit *commit) {
    commit->evidence = NULL;
    struct slice text = slice_after(bytes, smaller(bytes.size, CHECKSUM_LINE));
    if (!slice_starts_with(bytes, slice_of_text(FORMAT("%016" PRIx64 "\n", checksum_64(text, seed)))))
        return fail(ST_CORRUPT, "it fails its checksum");
    json_auto_t *fields = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
    return read_fields(fields, commit);
}

status_t commit_format(const struct commit *commit, uint64_t seed, struct buffer *out) {
    json_t *segments = json_array();
    for (size_t i = 0; i < commit->segment_count; i++)
        json_array_append_new(segments, object_to_json(commit->segments[i].object, commit->segments[i].keys));
    bool is_whole = json_array_size(segments) == commit->segment_count;
    json_t *fields = json_pack("{s:i, s:o, s:o, s:O?}", "format", REMOTE_FORMAT, "segments", segments,
                               "outdated", object_to_json(commit->outdated, 0), "evidence", commit->evidence);
#define X(name) field_add_number(&fields, #name, commit->name);
    COMMIT_NUMBERS(X)
#undef X
    char *text = is_whole ? json_dumps(fields, JSON_COMPACT) : NULL;
    json_decref(fields);
    if (!text)
        return fail_memory();
    buffer_printf(out, "%016" PRIx64 "\n%s", checksum_64(slice_of_text(text), seed), text);
    free(text);
    return buffer_status(out);
}
