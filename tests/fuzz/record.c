/* The input is sealed first, or no mutation would get past the checksums. What decodes has to encode again.
 */
#include "record.h"

#include <stdlib.h>

#include "fuzz.h"
#include "phonocache.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *copy = (uint8_t *)slice_duplicate(slice_of(data, size));
    struct record layout;
    if (record_locate(slice_of(copy, size), &layout) && record_size(&layout) <= size)
        record_seal(copy, 0);
    record_open_part(slice_of(copy, size), 0, slice_of("\x05", 1), &layout);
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
