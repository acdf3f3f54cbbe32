/* The inputs that are records, or whole datasets. Their names have three parts with a NUL between: the socket
 * of another cache or nothing, the dataset's address, and the key, or nothing for all records. A "!" after
 * the fingerprint, or "@!" after a bare name, says that the user has pinned that variant, or reads it
 * unchecked. A U+001F and a tag may end the address. */
#pragma once

#include "phonocache.h"
#include "process.h"
#include "trace.h"

struct upstream_place {
    pc_dataset *dataset;
    struct slice key;
    bool is_pinned;
};

/* `list` keeps a handle on each dataset that a trace has named. The handle checks as `reader` does, which may
 * be NULL. */
MUST_CHECK status_t upstream_open(owned_list *list, pc_cache *cache, const struct trace_entry *entry,
                                  const pc_dataset *reader, struct upstream_place *place);

/* As input_digest(), for TRACE_RECORD, TRACE_ASKED_RECORD and TRACE_DATASET. */
MUST_CHECK status_t upstream_digest(owned_list *list, pc_cache *cache, const struct trace_entry *entry,
                                    uint64_t *digest);
/* For people: `"a1" of "lj/mels"`. */
void upstream_describe(const struct trace_entry *entry, struct buffer *out);

/* The variant with the handle's settings, function and corpus that was built last. */
struct latest {
    uint64_t fingerprint, started;
    bool is_own;
};

/* ST_MISS if none has a finished build. */
MUST_CHECK status_t upstream_find_latest(pc_dataset *dataset, struct latest *latest);
