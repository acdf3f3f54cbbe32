/* IPA to token IDs, laid out as BOS, blank, symbol, blank, ..., symbol, blank, EOS. */
#pragma once

#include "symbols.h"

struct tokenizer {
    struct symbols symbols;
    const char *blank, *bos, *eos; /* each may be NULL */
};

/* Loads the table and checks the three marks, which a Piper voice has by default. Call symbols_fini() even if
 * this fails. */
MUST_CHECK status_t tokenizer_init(struct tokenizer *tokenizer, const char *symbols_path);

/* Appends to the JSON arrays. Each code point that the table lacks is left out and goes to `unknown`.
 * ST_BAD_VALUE if that leaves no phoneme. */
MUST_CHECK status_t tokenizer_encode(const struct tokenizer *tokenizer, struct slice ipa, json_t *ids,
                                     json_t *unknown);
