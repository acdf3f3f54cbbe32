/* libFuzzer's entry point. Without libFuzzer these files are compiled but not linked, so that the linters see
 * them. */
#pragma once

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files.h"

__attribute__((visibility("default"))) int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file with these contents, until the next call. */
static inline struct path fuzz_file(const uint8_t *data, size_t size) {
    static int fd = -1;
    if (fd >= 0)
        close(fd);
    fd = memfd_create("input", 0);
    if (fd < 0 || !file_write_all(fd, slice_of(data, size)))
        abort();
    return path_format("/proc/self/fd/%d", fd);
}
