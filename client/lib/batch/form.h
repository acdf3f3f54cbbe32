/* What the values of one field have in common, and so what a batch of them looks like. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

/* Start it zeroed, but for `cast`. */
struct form {
    uint8_t cast; /* 0, or the dtype that all values get */
    size_t count;
    bool is_listed;
    bool is_open;  /* so far there were only empty lists, which fit lists of anything */
    bool is_plain; /* so far there were only Python's numbers, whose integers may yet become floats */
    uint8_t dtype, ndim;
    uint8_t varying;                   /* the axis that has varied, plus one */
    uint64_t shape[PC_MAX_DIMENSIONS]; /* the largest */
};

/* Adds the field of a record's value, which `*part` gets. Fails if it cannot share a batch with those before
 * it. */
MUST_CHECK status_t form_add(struct form *form, const pc_field *field, const pc_value *whole,
                             const pc_value **part);

static inline bool form_has_axis(const struct form *form) {
    return !form->is_listed && form->ndim;
}

/* The axis to pad, counted from 0. */
size_t form_axis(const struct form *form, const pc_field *field);
/* Of a part that the form has taken. */
size_t form_length(const pc_value *part, size_t axis);

/* Of a number, or a list of them, that a form has taken. The array lasts as long as both arguments. */
MUST_CHECK status_t form_numbers_as_array(const pc_value *part, struct buffer *scratch, pc_array *array);
