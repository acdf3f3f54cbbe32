/* The builds of a variant as a handle has found them. A list never changes, and lasts as long as the handle.
 */
#pragma once

#include "dataset.h"
#include "pieces.h"
#include "text.h"

struct listed_piece {
    struct piece_name name;
    _Atomic(const struct piece *) loaded;
};

struct listed_part {
    struct listed_piece *pieces;
    size_t count;
};

struct listed_build {
    const struct listed_build *next; /* the one that was started before */
    const char *tag;
    const json_t *head;
    uint64_t started, shards;
    struct listed_part *parts;
    struct listed_piece inputs; /* of size 0 for the old records' build */
    _Atomic(char *) verdict;    /* NULL until it is checked; then "", or why it is stale */
};

struct build_list {
    struct owned owned;
    json_t *heads;
    size_t count;
    struct listed_build builds[]; /* the last one first */
};

/* With `refreshes` the heads are read again, and otherwise only the first time. */
MUST_CHECK status_t build_list_of(pc_dataset *dataset, bool refreshes, struct build_list **list);
/* The build of the handle's tag, or NULL if it stands for all records. */
MUST_CHECK status_t build_of_tag(pc_dataset *dataset, struct listed_build **build);

/* ST_MISS if the build lacks the key. Without `may_load`, ST_BUSY if its piece is not in memory. */
MUST_CHECK status_t build_find_row(pc_dataset *dataset, const struct listed_build *build, struct slice key,
                                   bool may_load, struct noted_row *row);

typedef status_t row_visitor(void *context, const struct noted_row *row);
/* At most `limit`, which lie all over the corpus. */
MUST_CHECK status_t build_visit_rows(pc_dataset *dataset, const struct listed_build *build, size_t limit,
                                     row_visitor *visit, void *context);
MUST_CHECK status_t build_add_keys(pc_dataset *dataset, const struct listed_build *build, size_t limit,
                                   pc_key_list *keys);

/* "run ...", for a message. `is_elsewhere` is for a reader in another copy of the project. */
struct formatted build_advice(const pc_dataset *dataset, const struct listed_build *build, bool is_elsewhere);
