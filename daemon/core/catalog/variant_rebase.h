/* Moves a variant on to a later commit or another version of its remote. */
#pragma once

#include "variant_tasks.h"

struct rebase {
    struct base from, to;
    bool discards; /* its records and its builds, which fails if one is an unpublished put */
    bool forgets;  /* its note too */
};

/* A variant that had no files gets them, and is hidden. So is one that is left with no record and no note. */
MUST_CHECK status_t variant_rebase(struct variant *variant, struct rebase rebase, task_done *done,
                                   void *context);
