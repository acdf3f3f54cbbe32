#include "held_array.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "description.h"
#include "text.h"

status_t array_measure(unsigned dtype, size_t ndim, const uint64_t *shape, size_t *size) {
    if (ndim > MAX_DIMENSIONS)
        return fail(ST_BAD_VALUE, "it has more than %d dimensions", MAX_DIMENSIONS);
    struct node node = {.dtype = (uint8_t)dtype, .ndim = (uint8_t)ndim};
    memcpy(node.shape, shape, ndim * sizeof *shape);
    if (!description_place_array(&node, &(uint64_t){0}) || node.size > CEILING_VALUE_SIZE)
        return fail(ST_BAD_VALUE, "its shape is damaged, or needs more than the limit of %s",
                    SIZE_TEXT(CEILING_VALUE_SIZE));
    *size = node.size;
    return ST_OK;
}

void held_array_describe(struct held_array *held, unsigned dtype, size_t ndim, const uint64_t *shape) {
    memmove(held->shape, shape, ndim * sizeof *shape);
    held->array = (pc_array){
        .dtype = (uint8_t)dtype, .ndim = (uint8_t)ndim, .shape = held->shape, .data = held->storage.data};
}

status_t held_array_read(struct held_array *held, FILE *file, unsigned dtype, size_t ndim,
                         const uint64_t *shape) {
    size_t size;
    held->storage.size = 0;
    TRY(array_measure(dtype, ndim, shape, &size));
    TRY(stream_append(file, &held->storage, size));
    held_array_describe(held, dtype, ndim, shape);
    return ST_OK;
}

status_t held_array_describe_row(struct held_array *held, unsigned dtype) {
    held_array_describe(held, dtype, 1, &(uint64_t){held->storage.size / dtype_size(dtype)});
    return buffer_status(&held->storage);
}

void held_array_fini(struct held_array *held) {
    buffer_fini(&held->storage);
}

status_t stream_open(const char *path, FILE **file) {
    int fd =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (fd >= 0 && !*file)
        close(fd);
    if (!*file)
        return fail_errno("cannot open it");
    struct stat found;
    if (fstat(fileno(*file), &found) != 0 || !S_ISREG(found.st_mode) || found.st_size)
        return ST_OK;
    fclose(*file);
    *file = NULL;
    return fail(ST_BAD_VALUE, "it is empty (0 bytes)");
}

static status_t read_failure(FILE *file, size_t size, size_t wanted) {
    return ferror(file) ? fail_errno("cannot read it") : status_failed(cut_short(size, wanted));
}

status_t stream_read(FILE *file, void *to, size_t size) {
    size_t got = fread(to, 1, size, file);
    return got == size ? ST_OK : read_failure(file, got, size);
}

status_t stream_append(FILE *file, struct buffer *to, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t more = smaller(size - done, larger(done, MIB));
        uint8_t *room = buffer_extend(to, more);
        if (!room)
            return fail_memory();
        size_t got = fread(room, 1, more, file);
        done += got;
        to->size -= more - got;
        if (got < more)
            return read_failure(file, done, size);
    }
    return ST_OK;
}

status_t stream_append_rest(FILE *file, struct buffer *to, size_t limit) {
    status_t status = stream_append(file, to, limit);
    return status == ST_BAD_VALUE ? ST_OK : status;
}

status_t stream_seek(FILE *file, uint64_t offset) {
    struct stat found;
    if (fstat(fileno(file), &found) == 0 && offset > (uint64_t)found.st_size)
        return fail(ST_BAD_VALUE, "cut short: the file has %ju bytes, and this starts at byte %ju",
                    (uintmax_t)found.st_size, (uintmax_t)offset);
    clearerr(file);
    return fseeko(file, (off_t)offset, SEEK_SET) == 0 ? ST_OK : fail_errno("cannot seek in it");
}
