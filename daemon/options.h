/* The daemon's command line. */
#pragma once

#include "settings.h"

struct options {
    const char *directory;
    struct path socket; /* absolute, or empty */
    uint64_t idle_exit_ms;
    uint64_t max_value_size;
    struct setting_values settings;
    bool detach;
};

/* Exits after --help or --version. */
MUST_CHECK status_t options_parse(struct options *options, int argc, char **argv);
