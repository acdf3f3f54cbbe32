/* Reads the command line. Options may stand before, between or after the arguments. */
#pragma once

#include "command.h"

/* Each ends with a zeroed entry. */
extern const struct command *const commands[];
extern const struct option_spec global_options[];

/* Each for `argc` + 1 entries. */
struct argument_room {
    char **words;
    struct given_option *options;
};

/* The invocation points into `room`. Its command is NULL if none was named. */
MUST_CHECK status_t arguments_read(struct invocation *invocation, int argc, char **argv,
                                   const struct argument_room *room);
/* For all commands if `command` is NULL. */
void arguments_print_help(const struct command *command);
