/* Python arguments to the library's queries. Each of these is false, with an exception set, on failure. */
#pragma once

#include "native.h"

/* Fills `values`, which hold their defaults, from a METH_FASTCALL | METH_KEYWORDS call. `names` ends in NULL.
 */
bool parse_arguments(const char *function, const char *const *names, size_t required,
                     PyObject *const *arguments, Py_ssize_t count, PyObject *keywords, PyObject **values);

/* The query borrows from `key` and points to `room`. `source` may be None. If it names files, `*files`
 * gets a new reference to the list of those, with their digests; `files` may be NULL. */
bool make_query(DatasetObject *self, PyObject *key, PyObject *source, pc_source *room, pc_query *query,
                PyObject **files);

struct query_list {
    PyObject *keys; /* a tuple, from which the queries borrow */
    size_t count;
    pc_query *queries;
    pc_source *sources;
    PyObject **files;
    pc_record **records; /* room for the results; any left here are freed with the list */
};

/* `sources` is None, or one source for each key, in order or by key. Call query_list_fini() even if this
 * fails. */
bool query_list_init(struct query_list *list, DatasetObject *self, PyObject *keys, PyObject *sources);
void query_list_fini(struct query_list *list);
#define SCOPED_QUERIES SCOPED(query_list_fini) struct query_list

/* NULL for None, and else `field`, which borrows from the object. Only a text or an integer names anything.
 */
const pc_value *field_of(PyObject *object, pc_value *field);
