/* What a column's cells look like in the first rows, and whether they can be trusted to be texts. */
#pragma once

#include "bytes.h"

enum { SEEN_BITS = 8192 };

enum trait {
    FILLED,
    NUMBER,
    PATH, /* of audio */
    ANY_PATH,
    IDENTIFIER,
    LABEL,
    ONE_WORD,
    NAME, /* a label of one word, or such as "Mary Ann" or "Speaker 2" */
    REPEATED,
    LIKE_PREVIOUS,
    HASH,
    DIGITS,
    NUMBER_LIST,
    PHONES,
    ARPABET,
    IPA,
    /* Of a cell's first word, where more follows. */
    LED_BY_DATA, /* a path, or a number with a point, among its first three words */
    LED_BY_IDENTIFIER,
    LED_BY_COLON, /* as in "mira:Yes" */
    TRAIT_COUNT
};

/* Starts zeroed. */
struct column_profile {
    size_t counts[TRAIT_COUNT];
    uint8_t seen[SEEN_BITS / 8]; /* hashes of its values */
    size_t bytes;
    size_t data_words; /* the fewest that have led a cell */
    /* For column_guess.c. */
    bool may_be_text;
    bool is_rival; /* it was left when only weak signs remained to choose by */
};

/* Passes over an empty cell. `previous` is the cell to its left, and may be empty. */
void column_profile_add(struct column_profile *column, struct slice cell, struct slice previous);

static inline bool mostly(const struct column_profile *column, enum trait trait) {
    /* A first sighting is no repeat, so half is as much as two rows can show. */
    size_t slack = trait == REPEATED || trait == LIKE_PREVIOUS;
    return column->counts[trait] && column->counts[trait] * 2 + slack > column->counts[FILLED];
}

/* Why a column that nobody has named as the text may be something else. */
struct text_doubt {
    const char *cause; /* a sentence without its subject; NULL if there is no doubt */
    enum trait trait;  /* that shows it */
};

/* `separator` is the file's, and SEPARATOR_NONE for a line with a syntax of its own and for JSON. */
struct text_doubt column_profile_doubt(const struct column_profile *text, char separator, bool wants_phones);
