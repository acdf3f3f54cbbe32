#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(fairseq_labels_read, "x.km", "dict.txt", data, size);
}
