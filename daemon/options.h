/* The daemon's command line. */
#pragma once

#include "bytes.h"

struct options {
    const char *directory;
    const char *socket;
    uint64_t idle_exit_ms;
    uint64_t max_value_size;
    uint64_t max_size;
    bool detach;
};

/* Exits after --help or --version. */
MUST_CHECK status_t options_parse(struct options *options, int argc, char **argv);
