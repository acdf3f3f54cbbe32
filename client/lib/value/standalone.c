/* A value on its own is a record that belongs to no dataset. */
#include "decode.h"
#include "encode.h"
#include "following.h"

status_t entry_pack_traced(pc_query query, struct slice trace, const pc_value *value, void **bytes,
                           size_t *size) {
    struct buffer record = {0};
    status_t status = record_encode(&record, query, trace, value, CEILING_VALUE_SIZE);
    if (status == ST_OK)
        record_seal(record.data, RECORD_NO_SEED);
    else
        buffer_fini(&record);
    *bytes = record.data;
    *size = record.size;
    return status;
}

pc_status pc_entry_pack(pc_query query, const pc_value *value, void **bytes, size_t *size) {
    return entry_pack_traced(query, NO_SLICE, value, bytes, size);
}

pc_status pc_value_pack(const pc_value *value, void **bytes, size_t *size) {
    return pc_entry_pack((pc_query){.key = pc_text("-")}, value, bytes, size);
}

pc_status pc_value_unpack(pc_bytes bytes, pc_record **record) {
    *record = NULL;
    struct record layout;
    if (!record_open(slice_of_bytes(bytes), RECORD_NO_SEED, &layout))
        return fail(ST_CORRUPT, "the bytes are no packed value, or fail their checksum");
    return record_copy(record_bytes(&layout), record);
}
