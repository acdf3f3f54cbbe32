/* The table from IPA symbols to token IDs. */
#pragma once

#include <jansson.h>

#include "bytes.h"

struct symbols {
    json_t *ids;      /* each symbol's list of IDs */
    json_t *table;    /* as it goes into the config: a list, or a map where a list cannot say it */
    json_t *clusters; /* the runs of characters that a Piper voice merges; NULL for none */
    size_t longest;   /* in bytes */
    bool is_piper;
};

/* The built-in table, or with a `path` a JSON list, a JSON map to IDs, a Piper voice's JSON, or a text file
 * with a symbol and perhaps its ID on each line. Call symbols_fini() even if this fails. */
MUST_CHECK status_t symbols_init(struct symbols *symbols, const char *path);
void symbols_fini(struct symbols *symbols);

/* The IDs of the longest symbol that `ipa` starts with, and its size. NULL if there is none. Of a
 * Piper voice's longer symbols only its clusters match. */
json_t *symbols_match(const struct symbols *symbols, struct slice ipa, size_t *size);
