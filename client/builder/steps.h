/* What a build does with its rows. A file calls only the steps of those before it here. */
#pragma once

#include "build_state.h"

/* ---- read_rows.c ---- */

/* Reads the manifests, or the host's next round, into the plan, and rejects the rows that are bad in
 * themselves. Fails if that leaves none. */
MUST_CHECK status_t build_read(struct build *build);

/* ---- reconcile.c ---- */

/* Finds the rows whose records are up to date. While the build `may_move`, ST_MISS says that a spot check has
 * ruled the variant out. */
MUST_CHECK status_t build_skip_unchanged(struct build *build);
void build_forget_unchanged(struct build *build);
/* A row whose file cannot be read keeps its record. It counts as unchanged if nothing else about it has
 * changed, and is otherwise rejected; without `may_keep`, always. */
MUST_CHECK status_t build_settle_lacking(struct build *build, bool may_keep);
/* Drops the records of rejected rows and, with `prune`, those that only a replaced or dropped build held. */
MUST_CHECK status_t build_drop_old(struct build *build, bool prune);
/* Drops the records of no row, which an interrupted rebuild may have left in the draft. */
MUST_CHECK status_t build_drop_unplanned(struct build *build);
/* Fails if a record that this run has stored is gone. */
MUST_CHECK status_t build_confirm_stored(struct build *build);
/* Drops the records that this run has stored, in the remote too. */
MUST_CHECK status_t build_drop_stored(struct build *build);

/* ---- compute_rows.c ---- */

/* Computes and stores the wanted rows. When it is interrupted it stores what it has. */
MUST_CHECK status_t build_compute(struct build *build);

/* ---- rounds.c ---- */

/* As build_compute(), for all of a host's rounds and all ranks' parts. A dry run only counts the rows, which
 * then pass for stored. */
MUST_CHECK status_t build_run_rounds(struct build *build);

/* ---- recompute.c ---- */

/* Computes some of the rows again, and holds them against the records of that variant. */
MUST_CHECK status_t build_recompute(struct build *build, const char *fingerprint,
                                    const struct recompute_request *request, size_t *recomputed);

/* ---- write_pack.c ---- */

/* Writes the records of the shard's rows. `output` is a .pack, or the folder to name one in. */
MUST_CHECK status_t build_write_pack(struct build *build, const char *output);
