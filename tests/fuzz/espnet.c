#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(espnet_json_read, "data.json", "x.ark", data, size);
}
