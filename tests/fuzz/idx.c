#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(fairseq_index_read, "x.idx", "x.bin", data, size);
}
