/* NumPy's .npy files: versions 1 to 3, either byte order, either memory order. Nothing is ever unpickled. */
#pragma once

#include "held_array.h"

/* An unfit file gives ST_BAD_VALUE and its true cause, without its path. */
MUST_CHECK status_t npy_read(struct held_array *held, const char *path);

/* What goes before the array's bytes. */
MUST_CHECK status_t npy_append_header(struct buffer *out, const pc_array *array);
/* As an output does. */
MUST_CHECK status_t npy_write(const char *path, const pc_array *array);
