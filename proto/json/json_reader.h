/* Parses JSON into Jansson's values.
 *
 * Jansson's own parser (2.14) ignores a failure to grow its token buffer. It then drops a byte from a string
 * or a number, which would change a config and its fingerprint, or fails an assertion, or overruns the
 * buffer. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Accepts what json_loadb() does with JSON_DECODE_ANY, JSON_REJECT_DUPLICATES and JSON_ALLOW_NUL. Other text
 * gives ST_BAD_ARGUMENT, and Jansson's words for it. The caller releases `*value`, which is NULL after a
 * failure. */
MUST_CHECK status_t json_reader_parse(struct slice text, json_t **value);
/* Also accepts the numbers of json_numbers.h. */
MUST_CHECK status_t json_reader_parse_python(struct slice text, json_t **value);
