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
/* The path of libespeak-ng. */
const char *voice_library(void);

/* Whether its language, without any region, is in a list such as " de nl ". */
bool voice_speaks(const char *languages);
/* Whether it reads "3." before a small letter as "third". */
bool voice_reads_ordinals(void);

/* Appends the IPA for a text, without marks of a switch in language. True if there was such a switch. */
bool voice_phonemize(struct buffer *ipa, struct slice text);
/* The same for one clause of a C string. Moves `text` to one character past the start of the next clause, or
 * sets it to NULL. The library keeps that character, so all clauses have to be taken before any other call.
 */
bool voice_take_clause(struct buffer *ipa, const char **text);
/* The same for the first clause, with the tones and the stress that espeak-ng settles only as it speaks. */
void voice_intone(struct buffer *ipa, struct slice text);

/* Call after each text. A rare character can leave espeak-ng in another language, and this puts it back. */
MUST_CHECK status_t voice_recover(void);

/* Of what a voice gave: how many characters are neither spaces nor marks of stress, and how many are each. */
struct tally {
    size_t sounds, stresses, words;
};
struct tally voice_tally(struct slice ipa);
/* That of a text's IPA. */
struct tally voice_try(struct slice text);
/* Whether it goes over to another language for the text. */
bool voice_switches_at(const char *text);
/* Whether two texts give the same IPA. */
bool voice_confuses(const char *first, const char *second);
