/* What a rebuild keeps: the records that it has no rows for, and the list of builds. */
#pragma once

#include "build_state.h"

/* Adds to the recipe the manifests of the other builds that its command has made in that entry's variant. */
MUST_CHECK status_t carry_over_manifests(json_t *recipe, const json_t *entry);

/* Gives the heads that the variant is to have after the swap, for the caller to release. Call it under the
 * lock of builds_begin(). `rebuilt` are those of the variant that the user has named. */
MUST_CHECK status_t carry_over_heads(struct build *build, pc_dataset *variant, const json_t *rebuilt,
                                     const json_t *stored_recipe, json_t *heads);

/* Copies into the draft what was put into the variant, and what the builds hold that were not rebuilt. */
MUST_CHECK status_t carry_over_records(struct build *build, pc_dataset *variant, const json_t *heads,
                                       size_t *carried);
