#include "commit_object.h"

#include <inttypes.h>

#include "checksum.h"
#include "fuzz.h"

/* The input gets a right checksum, so that the fuzzer reaches what lies behind that. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct commit first;
    struct commit second;
    struct buffer text = {0};
    if (commit_parse(slice_of(data, size), 0, &first) == ST_OK)
        json_decref(first.evidence);
    buffer_printf(&text, "%016" PRIx64 "\n", checksum_64(slice_of(data, size), 0));
    buffer_append(&text, data, size);
    if (commit_parse(buffer_slice(&text), 0, &first) == ST_OK) {
        text.size = 0;
        if (commit_format(&first, 0, &text) != ST_OK ||
            commit_parse(buffer_slice(&text), 0, &second) != ST_OK || first.number != second.number ||
            first.segment_count != second.segment_count)
            abort();
        json_decref(first.evidence);
        json_decref(second.evidence);
    }
    buffer_fini(&text);
    return 0;
}
