/* What the Python loader needs of the library, beyond the reader. This header is not installed. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

struct field_survey {
    pc_field field;
    uint8_t cast; /* 0, or the dtype that its values are cast to */
    int32_t *lengths;
    /* What else is found. */
    bool is_open; /* its values are Python's integers or empty lists, so a further one may change the dtype */
    uint8_t ndim;
    uint64_t shape[PC_MAX_DIMENSIONS]; /* the largest */
};

/* As pc_field_survey(), for fields of one handle, whose heads are read once for all. */
MUST_CHECK status_t fields_survey(struct field_survey *surveys, size_t count, const pc_key_list *keys);

struct cutting {
    int64_t *rows; /* indices into `lengths`; the packer reorders them */
    size_t count;
    const double *lengths;
    size_t batch_size;
    size_t begun;      /* so many first rows are a batch already, and none of them is put off */
    double max_tokens; /* for the padded batch, or with `packs` for the sum */
    bool packs;
};

/* Gives the number of batches. `bounds`, with room for `count` + 1, gets where each begins and the last ends.
 */
size_t cutting_run(const struct cutting *cutting, int64_t *bounds);
