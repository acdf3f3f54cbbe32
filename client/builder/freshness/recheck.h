/* Corrects in place the records that an earlier revision of a built-in producer gave, so that a mended fault
 * moves no dataset to another address. A record does not say which revision gave it, so a build computes its
 * unchanged rows again unless the note's "rechecked" vouches for them:
 *
 *   "revision"  the producer's
 *   "state"     the variant's, as that build left it; absent if the build did not end
 *   "all"       true if no record is older
 *   "plans"     otherwise the digests of the sets of rows that have been through it */
#pragma once

#include <jansson.h>

#include "bytes.h"

struct build;

/* Starts zeroed. */
struct recheck {
    bool covers_published; /* the remote has no record that an earlier release may have made */
    bool covers_all;
    json_t *plans;
    size_t corrected;
};

/* Call after build_skip_unchanged(). Makes the rows that differ wanted. --strict asks for this every time,
 * since an unchanged row may be one with a warning. `entry` is NULL for a draft. */
MUST_CHECK status_t recheck_unchanged(struct build *build, const json_t *entry);
/* Call once those rows are stored. Says what was corrected, and what could not be looked at. */
MUST_CHECK status_t recheck_conclude(struct build *build);
void recheck_add_to_note(const struct build *build, bool finished, json_t *note);
void recheck_fini(struct recheck *recheck);
