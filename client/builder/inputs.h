/* From a manifest's row to the producer's call. */
#pragma once

#include "manifest.h"
#include "producer.h"
#include "row_call.h"

struct inputs {
    struct producer *producer;
    const char *audio_pattern; /* may be NULL */
    json_t *bindings;          /* for the current manifest: each parameter's column */
    bool uses_key;             /* so that no two rows have equal inputs */
    bool has_text, takes_all;
    struct row_call call; /* of the latest row */
    struct buffer audio;
};

/* Asks, by a manifest's first good row, which column fills each parameter. */
MUST_CHECK status_t inputs_bind(struct inputs *inputs, const struct manifest *manifest,
                                const struct manifest_row *row);
void inputs_fini(struct inputs *inputs);

/* Fills `call`. ST_BAD_VALUE if the row lacks something other than its audio. */
MUST_CHECK status_t inputs_make(struct inputs *inputs, const struct manifest_row *row);

/* The row's value for --length: a number as it is, the characters of a text, or the size of `audio`. */
MUST_CHECK status_t inputs_measure(const struct inputs *inputs, const struct manifest_row *row,
                                   const char *column, double *length);

/* A setting that reaches no parameter still labels the variant, which is wrong if it was meant to be passed.
 */
void inputs_warn_of_unused_settings(const struct producer *producer, const struct reporter *reporter);
