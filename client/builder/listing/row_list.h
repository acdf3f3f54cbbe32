/* The pieces of a build: its rows with their files, and its inputs. */
#pragma once

#include "build.h"

/* Where the names of the build's files lead. `room` has to outlast it. */
struct origin row_list_origin(const struct build *build, struct path *room);
/* Appends a path as the name of a file, which counts from the project if it lies there. */
void row_list_name(const struct origin *origin, struct slice path, struct buffer *name);

/* Gives `add` the rows that have records, in the order of a piece; with `manifests`, only the rows of those,
 * which are named as in a tag. Appends the notes of the build's inputs. */
MUST_CHECK status_t row_list_make(struct build *build, const json_t *manifests,
                                  status_t (*add)(void *context, struct noted_row row), void *context,
                                  struct buffer *inputs);
