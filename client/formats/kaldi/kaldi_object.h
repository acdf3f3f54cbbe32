/* One matrix or vector in Kaldi's binary or text form. */
#pragma once

#include "held_array.h"

/* Reads the object at the file's position. After a failure the position is unknown. */
MUST_CHECK status_t kaldi_object_read(FILE *file, struct held_array *held);
/* Appends the binary form. ST_BAD_VALUE if Kaldi has no type for the array. */
MUST_CHECK status_t kaldi_object_append(struct buffer *out, const pc_array *array);
