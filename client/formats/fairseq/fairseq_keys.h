/* fairseq's files have no keys. Their entries go by number, or by the line of a .tsv that has the same
 * number. */
#pragma once

#include "files.h"
#include "formats.h"
#include "lines.h"

struct fairseq_keys {
    struct path tsv; /* empty for numbers */
    struct lines lines;
    size_t next;
    char number[24];
};

/* `tsv` may be NULL. One that does not have `count` entries is refused, as nothing would line up. Call
 * fairseq_keys_fini() even if this fails. */
MUST_CHECK status_t fairseq_keys_init(struct fairseq_keys *keys, const char *tsv, size_t count);
/* The key lasts until the next call. */
MUST_CHECK status_t fairseq_keys_next(struct fairseq_keys *keys, struct slice *key);
void fairseq_keys_fini(struct fairseq_keys *keys);

/* Counts up to the last line that is not blank. A pipe is refused, as counting would use it up. */
MUST_CHECK status_t fairseq_count_lines(const char *path, size_t *count);
