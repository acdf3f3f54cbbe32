/* libespeak-ng, which has one global voice. */
#pragma once

#include "bytes.h"

/* `name` is a voice or a language, as `espeak-ng --voices` lists them. It must outlive the voice. */
MUST_CHECK status_t voice_init(const char *name);
const char *voice_engine_version(void);
/* The folder that its dictionaries come from, and the one that they would come from without $ESPEAK_DATA_PATH
 * and $HOME. */
const char *voice_data(void);
const char *voice_usual_data(void);

/* Appends the IPA for a stretch of words, without marks of a switch in language. */
void voice_phonemize(struct buffer *ipa, const char *words);

/* Call after each text. A rare character can leave espeak-ng in another language, and this puts it back. */
MUST_CHECK status_t voice_recover(void);
