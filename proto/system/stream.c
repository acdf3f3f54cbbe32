#include "stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bounds.h"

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

status_t stream_refuse_pipe(const char *path) {
    struct stat found;
    if (strcmp(path, "-") == 0 || (stat(path, &found) == 0 && S_ISFIFO(found.st_mode)))
        return fail(ST_BAD_VALUE, "this format cannot be read from a pipe; save it as a file first");
    return ST_OK;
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
