#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(folder_read, "x_0_1.npy", "x_0_1.len", data, size);
}
