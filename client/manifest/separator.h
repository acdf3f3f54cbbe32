/* Finds a manifest's separator, and whether its quotes are syntax or text. */
#pragma once

#include "table.h"

MUST_CHECK status_t separator_detect(struct table_sample sample, struct dialect *dialect);
/* Whether one of the first rows is a header with known names. */
bool separator_has_header(struct table_sample sample, struct dialect dialect);
const char *separator_name(char separator);
