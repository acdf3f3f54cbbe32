/* A phonemizer's doubts about a row: the known defects that touch it, and the symbols that the table lacks.
 */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* ST_BAD_VALUE, with the first doubt and its remedy as the failure, if the reply has any. `reply` may be
 * NULL. */
MUST_CHECK status_t doubts_refuse(const json_t *reply);
/* As in U+0051 "Q". */
void doubts_name_symbol(struct buffer *out, const json_t *code_point);
