/* getopt_long() as all of the programs use it. */
#pragma once

#include <getopt.h>

#include "status.h"

enum { COMMAND_LINE_END = -1, COMMAND_LINE_ARGUMENT = 1 };

/* Reads the next word, in order. `*code` is an option's, with any value in `optarg`, or one of those above.
 * `letters` are as for getopt(). An option's name has to be whole: a script that shortened one would break
 * once another began the same way. */
MUST_CHECK status_t command_line_next(int argc, char **argv, const char *letters, const struct option *known,
                                      int *code);

/* Reads the value of the option `name`. Leaves `number` alone if `text` is NULL. */
MUST_CHECK status_t command_line_number(const char *name, const char *text, double least, double most,
                                        double *number);
