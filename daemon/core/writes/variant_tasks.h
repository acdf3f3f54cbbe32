/* Changes to a variant as a whole, which take their turn in the writer's queue. Unless one of these fails at
 * once, `done` is called when its work is on disk. It may be NULL, and then a failure is only logged. */
#pragma once

#include "variant.h"

typedef void task_done(void *context, status_t status);

/* Writes the metadata as it stands when its turn comes. */
status_t variant_save(struct variant *variant, task_done *done, void *context);

/* Makes a variant exist before its first record. */
status_t variant_create_empty(struct variant *variant);

/* Takes over `evidence`, which becomes the variant's once it is on disk, with the builds that it had. A
 * variant that had no files gets them, and is hidden. */
MUST_CHECK status_t variant_store_evidence(struct variant *variant, char *evidence, task_done *done,
                                           void *context);

/* The piece has to last until it is done. A variant that had no files gets them, and is hidden. */
MUST_CHECK status_t variant_store_piece(struct variant *variant, struct slice piece, task_done *done,
                                        void *context);

/* Takes the variant out of service now, and removes its files in their turn. */
MUST_CHECK status_t variant_drop(struct variant *variant, task_done *done, void *context);

/* Starts an empty draft in place of any other. `resume` is what a later rebuild has to say to continue it. */
MUST_CHECK status_t variant_begin_draft(struct variant *variant, struct slice resume, task_done *done,
                                        void *context);
/* A variant that has never been anything but a draft, and has no evidence, goes with it. */
status_t variant_discard_draft(struct variant *variant, task_done *done, void *context);

/* Makes the draft the current generation, once that is on disk. Takes over `note`, which may be NULL to keep
 * the old. With `if_empty` it fails rather than replace a record. A `base` without a version keeps the old
 * one. */
MUST_CHECK status_t variant_swap(struct variant *variant, char *note, uid_t author, bool if_empty,
                                 struct base base, task_done *done, void *context);

struct rebase {
    struct base from, to;
    bool discards; /* its records and its builds, which fails if one is an unpublished put */
    bool forgets;  /* its note too */
};

/* Moves a variant on to a later commit or another version of its remote. A variant that had no files gets
 * them, and is hidden. So is one that is left with no record and no note. */
MUST_CHECK status_t variant_rebase(struct variant *variant, struct rebase rebase, task_done *done,
                                   void *context);

/* At once, for a generation that the metadata on disk names already. Takes over the reference to `next`, and
 * ends the leases on the old one. */
void variant_switch_generation(struct variant *variant, struct generation *next);

/* Frees the variants that this client was rebuilding. */
void variant_forget_rebuilder(struct core *core, const struct peer *peer);
