/* A producer of phoneme IDs, and its side of a build's protocol. --espeak and --ipa differ only in how they
 * get from a row's text to IPA. */
#pragma once

#include <stdio.h>

#include "tokenizer.h"

struct phonemizer {
    struct tokenizer tokenizer;
    /* `text` is UTF-8. Appends a sentence to the JSON array for each doubt about the result. */
    status_t (*to_ipa)(const struct phonemizer *phonemizer, struct slice text, struct buffer *ipa,
                       json_t *warnings);
    bool keeps_capitals; /* see capitals.h; a request asks for that with "as_typed" */
};

/* The reply for one row, as in worker.h, for the caller to release. The caller judges its doubts. */
json_t *phonemizer_answer(const struct phonemizer *phonemizer, struct slice text);

/* A worker's first line, for the caller to release. Takes over `config`, and adds the tokenizer to it. */
json_t *phonemizer_hello(const struct phonemizer *phonemizer, json_t *config);
/* Greets with `hello`, which it takes over, or else with this thread's failure, and answers until the build
 * hangs up. Gives the exit status. */
int phonemizer_serve(const struct phonemizer *phonemizer, json_t *hello);
