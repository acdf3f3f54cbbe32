/* Text to IPA with its punctuation, which espeak-ng itself drops. */
#pragma once

#include "bytes.h"

/* `text` is UTF-8. ST_BAD_VALUE if it has no phonemes, whatever punctuation it has. */
MUST_CHECK status_t transcribe(struct slice text, struct buffer *ipa);

bool transcribe_is_punctuation(uint32_t code_point);
