/* Writing for people. Users' text never reaches a terminal with its control characters. */
#pragma once

#include <jansson.h>

#include "text.h"

/* A line on stderr. */
void console_say(const char *format, ...) PRINTF_LIKE(1, 2);

bool console_is_terminal(void);
/* A line of ASCII on that terminal, which the next output replaces. */
void console_transient(const char *line);
void console_clear(void);

/* Asks on stderr, and reads the answer from stdin. */
bool console_confirm(const char *question);

/* Users' text on stdout, without a newline. */
void console_print(struct slice text);

/* A whole line there, at once. */
void console_print_line(const char *line);

/* A line of JSON on stdout. Releases the value. */
void console_print_json(json_t *value);
