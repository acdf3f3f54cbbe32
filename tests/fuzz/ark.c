#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(kaldi_ark_read, "x.ark", NULL, data, size);
}
