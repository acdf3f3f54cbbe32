/* Between keys and the names of files that hold one record each. */
#pragma once

#include "bytes.h"

/* In an exported folder: a JSON map from those names that do not spell their keys, to the keys. */
#define KEYS_FILE "phonocache-keys.json"

/* Appends a name, without a suffix, that stays inside its folder. True if it is the key itself. */
bool file_name_for_key(struct buffer *out, struct slice key);

/* 1 to 3 for a name that ends as Coqui's phoneme, pitch or energy files do; else 0. `stem` has no ".npy". */
int coqui_kind(struct slice stem);
/* Appends the key in such a name: Coqui's "dataset#path", or in its older naming the audio file's stem. */
void coqui_append_key(struct buffer *out, struct slice stem, bool with_kind);
