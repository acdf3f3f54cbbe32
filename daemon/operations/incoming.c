#include "incoming.h"

#include "description.h"
#include "record.h"
#include "text.h"

static status_t check_record(const struct request *request, struct slice bytes, struct record *record) {
    if (!record_open(bytes, request->generation->variant->identity.seed, record))
        return fail(ST_CORRUPT,
                    "a record failed its checksum on the way to the daemon; nothing of its batch was stored");
    TRY(record_check_key(record->key));
    size_t size = record_value_size(record);
    size_t limit = request->core->options.max_value_size;
    if (size > limit)
        return fail(ST_BAD_VALUE, "key %s: the value has %zu bytes; the limit is %zu", QUOTE(record->key),
                    size, limit);
    struct description_extent extent;
    if (!description_valid(record->description, record->plain_size, &extent))
        return fail(ST_BAD_VALUE, "key %s: the record does not describe a value", QUOTE(record->key));
    return ST_OK;
}

status_t incoming_check(const struct request *request, struct buffer *edits) {
    struct slice rest = request->message->attachment;
    for (size_t count = 0; rest.size; count++) {
        if (count == MAX_BATCH)
            return fail(ST_BAD_ARGUMENT, "a batch holds at most %d records", MAX_BATCH);
        struct record record;
        TRY(check_record(request, rest, &record));
        struct edit edit = {.key = record.key, .record = record_bytes(&record)};
        buffer_append(edits, &edit, sizeof edit);
        rest = slice_after(rest, record_size(&record));
    }
    return buffer_status(edits);
}
