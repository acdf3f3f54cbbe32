/* get_or_compute and get_or_compute_many. A hit for code that the handle has been given before stays here.
 * All else goes to _follow/on_demand.py. */
#include "checker_type.h"
#include "dataset_methods.h"
#include "probes.h"
#include "queries.h"
#include "values.h"

/* As marks() in _follow/walk/computes.py gives one. */
static bool has_mark(PyObject *object, PyObject *mark, Py_ssize_t at) {
    PyObject *step = PyTuple_GetItem(mark, at);
    Py_ssize_t steps_left = Py_SIZE(mark) - 1 - at;
    if (!steps_left)
        return object == step;
    bool is_item = PyTuple_CheckExact(step);
    if (steps_left == 1 && !is_item)
        return attribute_is(object, step, PyTuple_GetItem(mark, at + 1));
    PyObject *next =
        is_item ? PyObject_GetItem(object, PyTuple_GetItem(step, 0)) : PyObject_GetAttr(object, step);
    if (!next)
        PyErr_Clear();
    bool fits = next && has_mark(next, mark, at + 1);
    Py_XDECREF(next);
    return fits;
}

/* An entry of `expected` is a checker, and then the marks of its `compute`. */
static CheckerObject *checker_for(const DatasetObject *self, PyObject *function) {
    PyObject *checker = NULL;
    for (Py_ssize_t i = 0; !checker && i < Py_SIZE(self->expected); i++) {
        PyObject *entry = Py_NewRef(PyList_GetItem(self->expected, i));
        bool fits = true;
        for (Py_ssize_t k = 1; fits && k < Py_SIZE(entry); k++)
            fits = has_mark(function, PyTuple_GetItem(entry, k), 0);
        checker = fits ? Py_NewRef(PyTuple_GetItem(entry, 0)) : NULL;
        Py_DECREF(entry);
    }
    return (CheckerObject *)checker;
}

PyObject *dataset_get_or_compute(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                                 PyObject *keywords) {
    static const char *const names[] = {"key", "compute", "source", NULL};
    PyObject *values[] = {NULL, NULL, Py_None};
    if (!parse_arguments("get_or_compute", names, 2, arguments, count, keywords, values))
        return NULL;
    dataset_turn_to_own(self);
    CheckerObject *checker = checker_for(self, values[1]);
    PyObject *value = checker ? checker_try_hit(checker, self, values[0], values[2], 0) : NULL;
    Py_XDECREF((PyObject *)checker);
    return value || PyErr_Occurred() ? value
                                     : PyObject_CallFunctionObjArgs(hooks.get_or_compute, self, values[0],
                                                                    values[1], values[2], NULL);
}

/* NULL, maybe with an exception set, unless all are hits. */
static PyObject *try_hits(CheckerObject *checker, DatasetObject *self, PyObject *keys, PyObject *sources) {
    SCOPED_QUERIES list;
    if (!query_list_init(&list, self, keys, sources))
        return NULL;
    struct checked_queries call = {list.queries, .count = list.count};
    bool holds = WITHOUT_GIL(checker_read(checker->checker, self->dataset, &call, list.records));
    return holds ? list_from_records(list.records, list.count) : NULL;
}

static bool can_be_read_twice(PyObject *items) {
    return items == Py_None || PyList_Check(items) || PyTuple_Check(items) || PyDict_Check(items);
}

PyObject *dataset_get_or_compute_many(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                                      PyObject *keywords) {
    static const char *const names[] = {"keys", "compute", "sources", NULL};
    PyObject *values[] = {NULL, NULL, Py_None};
    if (!parse_arguments("get_or_compute_many", names, 2, arguments, count, keywords, values))
        return NULL;
    dataset_turn_to_own(self);
    CheckerObject *checker = checker_for(self, values[1]);
    PyObject *found = checker && can_be_read_twice(values[0]) && can_be_read_twice(values[2]) &&
                              !is_tracing() && probes_hold(checker->probes)
                          ? try_hits(checker, self, values[0], values[2])
                          : NULL;
    Py_XDECREF((PyObject *)checker);
    return found || PyErr_Occurred() ? found
                                     : PyObject_CallFunctionObjArgs(hooks.get_or_compute_many, self,
                                                                    values[0], values[1], values[2], NULL);
}
