/* Turns a caller's value into a record. */
#pragma once

#include "public.h"

/* Appends the record, as yet without checksums. On failure `out` is as it was. A value of more than
 * `max_size` bytes is refused before anything is copied. */
MUST_CHECK status_t record_encode(struct buffer *out, pc_query query, struct slice trace,
                                  const pc_value *value, size_t max_size);
MUST_CHECK status_t record_check_size(size_t size, size_t max_size);
