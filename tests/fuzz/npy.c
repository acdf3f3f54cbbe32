#include "npy.h"

#include "checksum.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct held_array held = {0};
    /* Touches every byte that the array claims. */
    if (npy_read(&held, fuzz_file(data, size).text) == ST_OK)
        checksum_64(array_bytes(&held.array), 0);
    held_array_fini(&held);
    return 0;
}
