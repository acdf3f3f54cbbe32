/* What the shells' completion scripts ask for. */
#pragma once

#include "arguments.h"

#define COMPLETION_FLAG "--complete"

/* `argv` is a command line whose last word is being typed. Prints a line for each word that this could
 * become, perhaps with a tab and a summary. No line means that a file may be meant. */
void completion_print(int argc, char **argv, const struct argument_room *room);
