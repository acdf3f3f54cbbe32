/* What one cell of a manifest looks like, and which column names are known. */
#pragma once

#include "bytes.h"

#define UTF8_MARK "\xef\xbb\xbf"

/* Also drops no-break and zero-width spaces, and byte order marks. */
struct slice cell_trim(struct slice cell);
struct slice cell_trim_start(struct slice cell);
bool cell_has_any(struct slice cell, const char *bytes);
struct slice cell_first_word(struct slice cell);

bool cell_is_number(struct slice cell);
/* Such as "12 5 9" or "[1, 2]". An empty cell is one too. */
bool cell_is_number_list(struct slice cell);
bool cell_is_ascii(struct slice cell);
bool cell_is_audio_path(struct slice cell);
/* That, or the path of another of a corpus's files. */
bool cell_is_path(struct slice cell);
/* A word with a digit, slash or underscore, or an audio path: unlike a word of prose. */
bool cell_is_identifier(struct slice cell);
/* Whether it has closing punctuation, as a sentence does. */
bool cell_ends_in_mark(struct slice cell);
/* A few words without closing punctuation, such as a column's or a speaker's name. */
bool cell_is_label(struct slice cell);
/* Whether one cell may be the other with its numbers and abbreviations spelled out. */
bool cells_are_alike(struct slice a, struct slice b);

/* Whether the two differ only in their runs of letters and of digits, as LJ001-0001 and LJ050-0278 do. */
bool cells_have_one_shape(struct slice a, struct slice b);

/* Appends the name in lower case, with underscores for spaces and dashes. */
void cell_append_name(struct buffer *out, struct slice cell);
/* Ignores letter case, spaces, dashes, underscores and #. */
bool cell_same_name(struct slice a, struct slice b);

enum column_role { ROLE_KEY, ROLE_TEXT, ROLE_NORMALISED, ROLE_PHONES, ROLE_COUNT };

/* 0 if the name does not suggest the role; else the higher, the more it does. */
size_t cell_name_rank(struct slice cell, enum column_role role);
