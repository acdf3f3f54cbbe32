/* The input is sealed first, or no mutation would get past the checksums. What decodes has to encode again.
 */
#include "record.h"

#include <stdlib.h>

#include "fuzz.h"
#include "phonocache.h"
#include "trace.h"

/* Its entries, written again, have to give the same value and as many entries. */
static void retrace(const struct record *record) {
    struct buffer trace = {0};
    struct buffer again = {0};
    struct trace_entry entry;
    size_t count = 0;
    for (struct slice rest = record->trace; trace_next(&rest, &entry) && trace_noun(entry.kind); count++)
        trace_append(&trace, entry);
    if (record_append_retraced(&again, record, buffer_slice(&trace)) != ST_OK)
        abort();
    record_seal(again.data, 0);
    struct record copy;
    if (!record_open(buffer_slice(&again), 0, &copy) ||
        record_value_digest(&copy) != record_value_digest(record) ||
        trace_entries(copy.trace).size != trace.size)
        abort();
    while (trace_next(&copy.trace, &entry))
        count--;
    if (count)
        abort();
    buffer_fini(&trace);
    buffer_fini(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *copy = (uint8_t *)slice_duplicate(slice_of(data, size));
    struct record layout;
    if (record_locate(slice_of(copy, size), &layout) && record_size(&layout) <= size)
        record_seal(copy, 0);
    record_open_part(slice_of(copy, size), 0, slice_of("\x05", 1), &layout);
    if (record_open(slice_of(copy, size), 0, &layout))
        retrace(&layout);
    pc_record *record;
    if (pc_value_unpack((pc_bytes){copy, size}, &record) == PC_OK) {
        void *bytes;
        size_t packed_size;
        if (pc_value_pack(pc_record_value(record), &bytes, &packed_size) != PC_OK)
            abort();
        free(bytes);
    }
    pc_record_free(record);
    free(copy);
    return 0;
}
