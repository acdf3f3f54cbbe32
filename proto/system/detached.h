/* Starts a program that puts itself into the background. */
#pragma once

#include "patience.h"

/* Waits until its first process has ended. ST_IO, with that text, if it wrote anything to stderr. */
MUST_CHECK status_t detached_start(char *const *arguments, char *const *environment,
                                   const struct patience *patience);

/* For that program: closes all but the three standard descriptors. */
void detached_close_inherited(void);
