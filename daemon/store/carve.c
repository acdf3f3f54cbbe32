#include "carve.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "files.h"

#define WINDOW_SIZE MIB

struct carving {
    int fd;
    uint64_t seed, file_size;
    status_t (*found)(void *context, const struct record *record);
    void *context;
};

/* Sets `*next` to where the search goes on. `seen` is what has been read from `offset` on. */
static status_t try_at(const struct carving *carving, uint64_t offset, struct slice seen, uint64_t *next) {
    struct record record;
    *next = offset + 1;
    if (!record_locate(seen, &record) || record_size(&record) > carving->file_size - offset)
        return ST_OK;
    size_t size = record_size(&record);
    uint8_t *whole = size > seen.size ? malloc(size) : NULL;
    if (size > seen.size && !whole)
        return fail_memory();
    if (whole && file_read_at(carving->fd, whole, size, offset))
        seen = slice_of(whole, size);
    status_t status = ST_OK;
    if (record_open(seen, carving->seed, &record)) {
        *next = offset + size;
        status = carving->found(carving->context, &record);
    }
    free(whole);
    return status;
}

/* Tries each place that starts in the window, and moves `*offset` past them. */
static status_t search_window(const struct carving *carving, uint8_t *window, uint64_t *offset) {
    uint64_t start = *offset;
    size_t size = smaller(WINDOW_SIZE + RECORD_PREFIX_SIZE, carving->file_size - start);
    bool readable = file_read_at(carving->fd, window, size, start);
    while (readable && *offset < start + smaller(size, WINDOW_SIZE)) {
        const uint8_t *at =
            memmem(window + (*offset - start), size - (*offset - start), RECORD_MAGIC, strlen(RECORD_MAGIC));
        if (!at || (size_t)(at - window) >= WINDOW_SIZE)
            break;
        size_t skipped = (size_t)(at - window);
        TRY(try_at(carving, start + skipped, slice_of(at, size - skipped), offset));
    }
    *offset = larger(*offset, start + WINDOW_SIZE);
    return ST_OK;
}

status_t carve_records(int fd, uint64_t seed, status_t (*found)(void *context, const struct record *record),
                       void *context) {
    struct stat file;
    if (fstat(fd, &file) != 0)
        return fail_errno("cannot search a damaged file");
    struct carving carving = {fd, seed, (uint64_t)file.st_size, found, context};
    uint8_t *window = malloc(WINDOW_SIZE + RECORD_PREFIX_SIZE);
    status_t status = window ? ST_OK : fail_memory();
    for (uint64_t offset = 0; status == ST_OK && offset < carving.file_size;)
        status = search_window(&carving, window, &offset);
    free(window);
    return status;
}
