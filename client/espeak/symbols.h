/* The table from IPA symbols to token IDs. */
#pragma once

#include <jansson.h>

#include "bytes.h"

struct symbols {
    json_t *ids;    /* each symbol's list of IDs */
    json_t *table;  /* as it goes into the config */
    size_t longest; /* in bytes */
};

/* Call symbols_fini() even if this fails. */
MUST_CHECK status_t symbols_init(struct symbols *symbols);
void symbols_fini(struct symbols *symbols);

/* The IDs for an IPA text. Each code point that the table lacks is left out and added to `unknown`. */
json_t *symbols_encode(const struct symbols *symbols, struct slice ipa, json_t *unknown);
