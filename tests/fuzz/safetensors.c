#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(safetensors_read, "x.safetensors", NULL, data, size);
}
