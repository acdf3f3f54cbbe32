/* Makes a `struct function` of --exec, --espeak or --ipa, for the chooser and the check of following.h. Each
 * function does nothing for a producer that calls Python code. */
#pragma once

#include "build.h"

/* The foundation of a record without a trace, which therefore needs a spot check. */
enum { FOUNDATION_UNKNOWN = 1, FOUNDATION_TRACED };

/* Call after build_read(). Opens the variant, and gives the build its checker. `replaced` is the entry of the
 * variant that a rebuild was asked for, or NULL. */
MUST_CHECK status_t variant_choose(struct build *build, const json_t *replaced);
/* Call after build_skip_unchanged(). No row is added without a file that is gone, so ST_MISS asks for another
 * choice. */
MUST_CHECK status_t variant_confirm(struct build *build);

/* Adds to the evidence what the command has been seen to read. Call before its records are committed. */
MUST_CHECK status_t variant_store_reads(struct build *build);
/* Call after build_compute(). If a file was edited meanwhile, it drops this run's records and fails. */
MUST_CHECK status_t variant_settle(struct build *build);

/* For any producer with a checker: the evidence of a variant that has only this build's records. */
json_t *variant_evidence(struct build *build);
/* Gives the evidence a trace for records that have none. `row` may be 0. */
void variant_set_default_trace(json_t *evidence, uint64_t row);

/* Takes over the text. The result has $PWD where the command spells out the recipe's directory. */
json_t *variant_portable_config(char *config, const json_t *recipe);
/* Whether the entry's config is the build's, apart from its files. */
bool variant_is_sibling(const struct build *build, const json_t *entry);
