/* Writing for people. Users' text never reaches a terminal with its control characters. */
#pragma once

#include "bytes.h"

/* A line on stderr. */
void console_say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Users' text on stdout, without a newline. */
void console_print(struct slice text);

/* "1 record", "2 records". */
static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}
