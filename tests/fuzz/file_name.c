/* Any name can be decoded, and no key gives a name that leaves its folder. */
#include "file_names.h"
#include "fuzz.h"
#include "record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer out = {0};
    coqui_append_key(&out, slice_of(data, size), size % 2);
    out.size = 0;
    if (record_check_key(slice_of(data, size)) == ST_OK) {
        file_name_for_key(&out, slice_of(data, size));
        if (out.size > 251 || out.data[0] == '.' || strcspn(buffer_text(&out), "/") != out.size)
            abort();
    }
    buffer_fini(&out);
    return 0;
}
