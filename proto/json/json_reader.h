/* Parses a whole JSON text with json_walk.h, which says why Jansson's parser is not used. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* Accepts what json_loadb() does with JSON_DECODE_ANY, JSON_REJECT_DUPLICATES and JSON_ALLOW_NUL. Other text
 * gives ST_BAD_ARGUMENT, and Jansson's words for it. The caller releases `*value`, which is NULL after a
 * failure. */
MUST_CHECK status_t json_reader_parse(struct slice text, json_t **value);
/* Also accepts the numbers of json_numbers.h. */
MUST_CHECK status_t json_reader_parse_python(struct slice text, json_t **value);
