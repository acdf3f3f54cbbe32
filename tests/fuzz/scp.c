#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(scp_read, "x.scp", "x.ark", data, size);
}
