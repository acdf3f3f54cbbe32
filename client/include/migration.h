/* What the library does for the variants of releases 0.1.0 and 0.2.0, whose records have no trace. The rest
 * is in _follow/migration. This header is not installed. */
#pragma once

#include "following.h"

/* What a pack or a remote is to say of a variant that has no evidence; `listed` is from variants_describe().
 * NULL unless one of those releases has written it. */
MUST_CHECK status_t migration_evidence(pc_cache *cache, const json_t *listed, json_t **evidence);

/* Call it before a pack's records are stored. If they may be of those releases, the variant's evidence gets
 * what the pack says of them, and `*evidence`, the pack's, becomes NULL. */
MUST_CHECK status_t migration_note_pack(pc_dataset *dataset, bool is_old_format, const json_t **evidence);

/* Makes variants_choose() give the function another variant from now on. */
MUST_CHECK status_t migration_refuse(pc_dataset *dataset, const struct function *function);

/* The record, or ST_MISS unless there is one without a trace. If it is the remote's, `note` gets what 0.2.0
 * has published with it. It waits no longer for the daemon than pc_get_or_compute() does. */
MUST_CHECK status_t migration_record(pc_dataset *dataset, pc_query query, pc_record **record,
                                     struct buffer *note);
