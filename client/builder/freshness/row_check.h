/* Computes some of a build's rows again, and holds them against their records. It stores nothing. */
#pragma once

#include "build_state.h"

struct row_check {
    size_t wanted; /* how many rows, if there are as many */
    /* Told of each row that differs, or that the producer now fails on. Without it the first ends the check.
     */
    void (*differs)(void *context, struct slice key, const char *how);
    void *context;
    bool is_strict; /* in its place such a row becomes wanted, as does one that gets a warning */
    size_t checked, differing;
};

/* Takes rows that build_skip_unchanged() has found, spread evenly. */
MUST_CHECK status_t row_check_run(struct build *build, struct row_check *check);

/* One row's value, for the caller to free. ST_BAD_VALUE if the producer fails on it. */
MUST_CHECK status_t row_check_compute(struct build *build, size_t row, pc_record **value);

/* Runs the producer on one good row, for its side effects alone. */
MUST_CHECK status_t row_check_probe(struct build *build);

/* Under --strict an unchanged row may be bad, for a warning. This makes such rows wanted. */
MUST_CHECK status_t row_check_for_warnings(struct build *build);

/* The check that $PHONOCACHE_CHECK asks for, which fails if a row differs. Python code does its own. */
MUST_CHECK status_t row_check_on_request(struct build *build);
