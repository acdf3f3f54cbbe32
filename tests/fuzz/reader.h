/* Runs one of `import`'s readers on the fuzzer's input, as files in the working directory. */
#pragma once

#include <fcntl.h>

#include "checksum.h"
#include "formats.h"
#include "fuzz.h"
#include "held_array.h"

/* Packing touches every byte that the value claims. */
static inline status_t fuzz_take(struct sink *sink, const char *place, struct slice key,
                                 const pc_value *value) {
    (void)sink, (void)place;
    void *bytes = NULL;
    status_t status = pc_entry_pack((pc_query){.key = {key.data, key.size}}, value, &bytes, &(size_t){0});
    free(bytes);
    return status == ST_NO_MEMORY ? status : ST_OK;
}

static inline void fuzz_skip(struct sink *sink, const char *place, struct slice key) {
    (void)sink, (void)place;
    checksum_64(key, 0);
}

static inline void fuzz_remark(struct sink *sink, const char *place, const char *text) {
    (void)sink, (void)place, (void)text;
}

static inline void fuzz_write(const char *name, struct slice bytes) {
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0 || !file_write_all(fd, bytes) || close(fd) != 0)
        abort();
}

/* The input is the file `name`. With a `second`, what follows its first "----" is that file. */
static inline int fuzz_reader(file_reader *read, const char *name, const char *second, const uint8_t *data,
                              size_t size) {
    const uint8_t *cut = second && size ? memmem(data, size, "----", 4) : NULL;
    fuzz_write(name, slice_of(data, cut ? (size_t)(cut - data) : size));
    if (second)
        fuzz_write(second, cut ? slice_after(slice_of(data, size), (size_t)(cut - data) + 4) : NO_SLICE);
    struct sink sink = {.take = fuzz_take, .skip = fuzz_skip, .remark = fuzz_remark};
    return read(&sink, name) == ST_NO_MEMORY ? -1 : 0;
}
