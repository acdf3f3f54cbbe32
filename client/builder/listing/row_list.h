/* The pieces of a build: its rows with their files, and its inputs. */
#pragma once

#include "build_state.h"

/* As a piece has it. */
static inline uint64_t row_source_start(const struct row *row) {
    return source_start(slice_of(&row->source, sizeof row->source));
}

/* Takes notes off the run up to the next NOTE_FILE. */
bool row_list_next_file(struct slice *notes, struct trace_entry *file);
/* A build, other than that of the old records, that has the key from this source. */
MUST_CHECK status_t row_list_find_holder(struct build *build, struct slice key, uint64_t source,
                                         struct holder *holder);

/* Appends a path as the name of a file, which counts from the project if it lies there. */
void row_list_name(const struct origin *origin, struct slice path, struct buffer *name);

/* Gives `add` the rows that have records, in the order of a piece; with `manifests`, only the rows of those,
 * which are named as in a tag. Appends the notes of the build's inputs. */
MUST_CHECK status_t row_list_make(struct build *build, const json_t *manifests,
                                  status_t (*add)(void *context, struct noted_row row), void *context,
                                  struct buffer *inputs);
