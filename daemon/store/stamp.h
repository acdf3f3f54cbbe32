/* What a data file held after a commit, kept beside it. LMDB takes an emptied file for a new one, and answers
 * a damaged meta page by going back one commit, which would revive old values. The stamp is not synced, so it
 * may lag. */
#pragma once

#include "bytes.h"

/* A meta page has its fields within this many words. */
enum { META_WORDS = 32 };

struct stamp {
    uint64_t transaction, records, changes;
    uint64_t file_size, page_size;
    uint64_t meta[2][META_WORDS];
    uint64_t compact_bytes; /* as in `struct totals`; 0 if it is unknown */
};

/* Fills in the sizes and the meta pages from the data file. */
void stamp_measure(struct stamp *stamp, int data_fd, size_t page_size);

/* Whether the file is in a state that no commits since `known` could have led to. */
bool stamp_contradicts(const struct stamp *known, const struct stamp *found);

/* Whether both meta pages of the file are as the stamp has them. */
bool stamp_matches(const struct stamp *known, int data_fd);

/* Puts back a meta page that is wiped or has one word changed, if the other shows that no commit has
 * followed. True if it did. */
bool stamp_mend(const struct stamp *known, int data_fd);

/* A stamp that cannot be written or read only costs a check. `folder` is the generation's directory. */
void stamp_write(int folder, const struct stamp *stamp);
bool stamp_read(int folder, struct stamp *stamp);
