/* Reads the command line. Options may stand before, between or after the arguments. */
#pragma once

#include "command.h"

/* `room` has space for `argc` arguments. `invocation->command` is NULL if none was named. */
MUST_CHECK status_t arguments_parse(struct invocation *invocation, int argc, char **argv, char **room);

/* Prints the command's help, or with NULL the list of commands. */
void arguments_print_help(const struct command *command);
