/* The paths that a shell command may read, as far as its text shows them. Nothing is run. */
#pragma once

#include <jansson.h>

#include "files.h"

/* An object from label to path, for the caller to release. It leaves out the system's programs and what the
 * command redirects or tees to. Any word that is the name of something counts, as a guess too many costs only
 * a computation. NULL without memory. */
json_t *command_files(const char *command);

/* What a path is called in a config: relative if it is below the working directory, so that a project can
 * move. */
struct path command_files_label(const char *path);
/* The end of the path that lies below the working directory, or else all of it. */
const char *command_files_relative(const char *path);

/* Where $PATH leads for this name, or "". */
struct path command_files_program(const char *name);
/* These two take an absolute path. A folder such as . or /tmp is a place to work in, not an input. */
bool command_files_is_system(const char *path);
bool command_files_is_workplace(const char *path);
