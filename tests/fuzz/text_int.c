#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return fuzz_reader(text_int_read, "text_int", NULL, data, size);
}
