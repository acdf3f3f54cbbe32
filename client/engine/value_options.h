/* The options of whatever stores values. Each is the text that was typed, "" for a flag, or NULL. */
#pragma once

#include "command_line.h"
#include "phonocache.h"
#include "tolerance.h"

/* Field, name, letter, placeholder (NULL for a flag), and help. */
#define VALUE_OPTIONS(X) \
    X(allow_empty, "allow-empty", 0, NULL, "store empty arrays and lists") \
    X(allow_nonfinite, "allow-nonfinite", 0, NULL, "store NaN and infinity") \
    X(vocab_size, "vocab-size", 0, "N", "refuse IDs outside 0 to N-1") \
    X(compress, "compress", 0, NULL, "store arrays in less room, without loss") \
    X(tolerance, "tolerance", 0, "ERROR", "compress, and let floats be off by this: 1/64, or mel=1/64") \
    X(shared, "shared", 0, NULL, "let other users store in a new dataset")

#define OPTION_FIELD(field, ...) const char *field;

struct value_options {
    VALUE_OPTIONS(OPTION_FIELD)
};

MUST_CHECK static inline status_t value_options_read(const struct value_options *given,
                                                     pc_dataset_options *options) {
    double vocab_size = 0;
    TRY(command_line_number("vocab-size", given->vocab_size, 1, 1e15, &vocab_size));
    json_auto_t *tolerance = NULL;
    TRY(given->tolerance ? tolerance_parse(given->tolerance, &tolerance) : ST_OK);
    *options = (pc_dataset_options){.size = sizeof *options,
                                    .vocab_size = (uint64_t)vocab_size,
                                    .allow_empty = given->allow_empty != NULL,
                                    .allow_nonfinite = given->allow_nonfinite != NULL,
                                    .shared = given->shared != NULL,
                                    .tolerance = json_number_value(tolerance),
                                    .field_tolerances = json_is_object(tolerance) ? given->tolerance : NULL,
                                    .compress = given->compress || given->tolerance};
    return ST_OK;
}
