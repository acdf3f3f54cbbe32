/* Writing for people. Users' text never reaches a terminal with its control characters. */
#pragma once

#include <jansson.h>

#include "reporter.h"
#include "text.h"

/* Engines' news on stderr. Progress is a bar on a terminal, and otherwise a plain line now and then. */
extern const struct reporter terminal_reporter;

/* A line on stderr. */
void console_say_line(void *unused, const char *line);
#define console_say(...) reporter_say(&terminal_reporter, __VA_ARGS__)

/* Removes the progress bar, if there is one. */
void console_clear(void);

/* Asks on stderr, and reads the answer from stdin. */
bool console_confirm(const char *question);

/* Users' text on stdout, without a newline. */
void console_print(struct slice text);

/* A whole line there, at once. */
void console_print_line(const char *line);

/* A line of JSON on stdout. Releases the value. */
void console_print_json(json_t *value);
/* Without a line break. */
void console_print_json_string(struct slice text);
