/* One matrix or vector in Kaldi's binary or text form. */
#pragma once

#include "held_array.h"

/* Reads the object at the file's position. After a failure the position is unknown. */
MUST_CHECK status_t kaldi_object_read(FILE *file, struct held_array *held);
/* Appends the binary form. ST_BAD_VALUE if Kaldi has no type for the array. */
MUST_CHECK status_t kaldi_object_append(struct buffer *out, const pc_array *array);

/* The text form, behind its first character. */
MUST_CHECK status_t kaldi_text_read(FILE *file, int first, struct held_array *held);
/* A compressed matrix, behind its token. `method` is 1 for "CM", 2 for "CM2" and 3 for "CM3". */
MUST_CHECK status_t kaldi_compressed_read(FILE *file, int method, struct held_array *held);
