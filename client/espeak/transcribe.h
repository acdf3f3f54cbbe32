/* Text to IPA with its punctuation, which espeak-ng itself drops. */
#pragma once

#include "bytes.h"

/* `text` is from spelling_append(). ST_BAD_VALUE if it has no phonemes, whatever punctuation it has.
 * `has_gap` tells whether espeak-ng gave "?" for a sound. */
MUST_CHECK status_t transcribe(struct slice text, struct buffer *ipa, bool *has_gap);
