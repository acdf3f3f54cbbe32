/* Reading a file's bytes, with the causes that a user is told when they are not there. */
#pragma once

#include <stdio.h>

#include "bytes.h"

/* Opens a file to read, or with "-" stdin. A file of 0 bytes is refused. */
MUST_CHECK status_t stream_open(const char *path, FILE **file);
/* Refuses stdin and pipes, for a reader that seeks, reads twice, or needs the file's name. */
MUST_CHECK status_t stream_refuse_pipe(const char *path);
/* These give "cut short" at the end of the file. The second appends, and trusts no size before it has seen
 * the bytes. */
MUST_CHECK status_t stream_read(FILE *file, void *to, size_t size);
MUST_CHECK status_t stream_append(FILE *file, struct buffer *to, size_t size);
/* Appends what is left, or `limit` bytes of it. */
MUST_CHECK status_t stream_append_rest(FILE *file, struct buffer *to, size_t limit);
MUST_CHECK status_t stream_seek(FILE *file, uint64_t offset);

static inline status_t cut_short(size_t size, size_t wanted) {
    return fail(ST_BAD_VALUE, "cut short: %zu of %zu bytes", size, wanted);
}
