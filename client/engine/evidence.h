/* The entry that says which Python code and state made a variant's records. phonocache._follow.variants keeps
 * it in the user's private dataset, and packs carry it to other machines. For a build of --exec or --espeak
 * it is {"uses"}, as in the variant's note. */
#pragma once

#include <jansson.h>

#include "phonocache.h"
#include "text.h"

/* For the caller to release; NULL if the variant has none. */
MUST_CHECK status_t evidence_read(pc_cache *cache, const pc_dataset *dataset, json_t **entry);
/* Adds to an entry of the status, as "evidence", what a pack or Python has left for that variant. */
MUST_CHECK status_t evidence_attach(pc_cache *cache, json_t *listed);
/* Makes the entry under `key`, that of a rebuild, the variant's. */
MUST_CHECK status_t evidence_adopt(pc_cache *cache, const pc_dataset *dataset, const char *key);

/* Whether two entries, of which either may be NULL, show that different code or state made their records. */
bool evidence_differs(const json_t *first, const json_t *second);
/* Notes that records have come from a pack with this entry, which may be NULL. */
MUST_CHECK status_t evidence_note_pack(pc_cache *cache, const pc_dataset *dataset, const json_t *packed);

/* Runs `work` once no other process of this user's is at work under this key. One that dies gives way. */
MUST_CHECK status_t evidence_in_turn(pc_cache *cache, const char *key, status_t (*work)(void *context),
                                     void *context);
