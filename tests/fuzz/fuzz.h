/* libFuzzer's entry point. Without libFuzzer these files are compiled but not linked, so that the linters see
 * them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

__attribute__((visibility("default"))) int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
