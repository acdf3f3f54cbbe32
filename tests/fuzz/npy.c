#include "formats/npy.h"

#include "checksum.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct npy npy = {0};
    buffer_append(&npy.storage, data, size);
    /* Touches every byte that the array claims. */
    if (npy_parse(&npy) == ST_OK)
        checksum_64(slice_of(npy.array.data, pc_array_count(&npy.array) * pc_dtype_size(npy.array.dtype)), 0);
    npy_fini(&npy);
    return 0;
}
