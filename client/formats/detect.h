/* The formats that `import` and `export` know, and how a path tells which it has. */
#pragma once

#include "formats.h"

struct format {
    const char *name;
    const char *suffixes; /* each with its dot, and a space behind it */
    file_reader *read;    /* NULL for packs, which keep sources and configs too */
    file_writer *write;   /* may be NULL */
};

static inline bool format_is_pack(const struct format *format) {
    return !format->read;
}

/* `name` is from --format, or NULL. */
MUST_CHECK status_t format_to_read(const char *name, const char *path, const struct format **format);
MUST_CHECK status_t format_to_write(const char *name, const char *path, const struct format **format);
/* Whether the path's suffix is that of a well-known format which `export` does not write. */
bool format_is_foreign(const char *path);
