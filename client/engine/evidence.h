/* The entry that says which Python code and state made a variant's records. phonocache._follow.variants keeps
 * it in the user's private dataset, and packs carry it to other machines. For a build of --exec or --espeak
 * it is {"uses"}, as in the variant's note. */
#pragma once

#include <jansson.h>

#include "evidence_match.h"
#include "phonocache.h"
#include "text.h"

/* For the caller to release; NULL if the variant has none. */
MUST_CHECK status_t evidence_read(pc_cache *cache, const pc_dataset *dataset, json_t **entry);
/* The same, under a key that a worker has named. */
MUST_CHECK status_t evidence_read_key(pc_cache *cache, const char *key, json_t **entry);
/* The dataset of the notes that say which files each record was computed from. */
MUST_CHECK status_t evidence_open_notes(pc_cache *cache, pc_dataset **notes);
/* Adds to an entry of the status, as "evidence", what a pack or Python has left for that variant. */
MUST_CHECK status_t evidence_attach(pc_cache *cache, json_t *listed);
/* Makes the entry under `key`, that of a rebuild, the variant's. */
MUST_CHECK status_t evidence_adopt(pc_cache *cache, const pc_dataset *dataset, const char *key);

/* Notes that records have come from a pack with this entry, which may be NULL. */
MUST_CHECK status_t evidence_note_pack(pc_cache *cache, const pc_dataset *dataset, const json_t *packed);

/* Runs `work` once no other process of this user's is at work under this key. One that dies gives way. */
MUST_CHECK status_t evidence_in_turn(pc_cache *cache, const char *key, status_t (*work)(void *context),
                                     void *context);
