/* One run of a shell command as a filter of lines. The lines reach it on stdin alone. */
#pragma once

#include "bytes.h"

struct filter_run {
    enum {
        FILTER_DONE,       /* it ended well, with as many lines as it was given */
        FILTER_MISCOUNTED, /* it ended well but with another number, or went on past them */
        FILTER_FAILED,     /* it crashed, hung or reported failure */
        FILTER_UNUSABLE,   /* it could not be started */
    } ending;
    char text[160]; /* how it ended, as in "exited with status 1" */
    struct buffer output;
    size_t lines;
};

/* The command counts as hung after `timeout_ms` without a new line. The caller frees `run->output`. */
void filter_run(struct filter_run *run, const char *command, struct slice input, size_t input_lines,
                uint64_t timeout_ms);
