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

status_t value_borrow(struct slice bytes, pc_record **record, struct slice *rest) {
    struct record layout;
    *record = NULL;
    if (!record_locate(bytes, &layout) || record_size(&layout) > bytes.size ||
        !record_open(slice_of(bytes.data, record_size(&layout)), RECORD_NO_SEED, &layout))
        return fail(ST_CORRUPT, "the bytes are no packed value, or fail their checksum");
    if (!(*record = record_new(0)))
        return fail_memory();
    (*record)->layout = layout;
    *rest = slice_after(bytes, record_size(&layout));
    return record_decode(record, NULL);
}
