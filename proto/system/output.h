/* A file that appears whole and synced, or not at all. */
#pragma once

#include <stdio.h>

#include "files.h"

/* Starts zeroed. */
struct output {
    FILE *file;
    struct path path;
    struct path temporary; /* empty where the path is written through */
};

/* "-" is stdout. That, a device or a pipe is written through, and not replaced. */
MUST_CHECK status_t output_begin(struct output *output, const char *path);
MUST_CHECK status_t output_write(struct output *output, struct slice bytes);
/* Puts the file in its place if `status` is ST_OK, and else removes it. Gives the first failure. */
MUST_CHECK status_t output_end(struct output *output, status_t status);

/* For a program: handles Ctrl-C and its kin, unless they are ignored, as SIGHUP is under nohup. The handler
 * should call output_remove_unfinished() before it ends the process. */
void output_catch_signals(void (*handler)(int number));
void output_remove_unfinished(void);

/* For a writer with more to remove than a signal handler can: Ctrl-C and its kin wait until they are let go,
 * and the check fails while one does. */
void output_hold_signals(bool held);
MUST_CHECK status_t output_check_signals(void);

/* A hidden name beside `path`, as a template for mkstemp() or mkdtemp(). */
struct path output_template(const char *path);
/* What a new file or directory gets of these permissions. */
mode_t output_mode(mode_t wanted);
