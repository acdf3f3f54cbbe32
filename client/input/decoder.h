/* Turns a text file's bytes, which may be gzipped, into a sliding window of UTF-8. */
#pragma once

#include <iconv.h>

#include "bytes.h"

struct decoder {
    struct gzFile_s *file;
    bool at_end;
    bool converts;
    bool has_mark; /* a byte order mark chose the encoding */
    char encoding[64];
    iconv_t converter;
    size_t unit; /* bytes to skip where conversion fails */
    struct buffer raw;
    struct buffer text; /* bytes that cannot be decoded stand here as invalid UTF-8 */
};

/* `encoding` may be NULL, and yields to a byte order mark. Call decoder_fini() even on failure. */
MUST_CHECK status_t decoder_init(struct decoder *decoder, const char *path, const char *encoding);
/* `rest` is the unread end of the window. Afterwards it has `wanted` bytes, or all that the file has left.
   Earlier slices of the window become invalid. */
MUST_CHECK status_t decoder_fill(struct decoder *decoder, struct slice *rest, size_t wanted);
/* Fails if the start of the window is no text. */
MUST_CHECK status_t decoder_check_text(const struct decoder *decoder);
void decoder_fini(struct decoder *decoder);
