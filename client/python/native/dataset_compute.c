/* get_or_compute: the library calls back here, without the GIL, for the values that are missing. */
#include "arguments.h"
#include "dataset_methods.h"
#include "from_record.h"
#include "hooks.h"
#include "to_value.h"

struct computation {
    DatasetObject *self;
    PyObject *function;
    const pc_query *queries;
    PyObject *keys;         /* of a batch, whose function takes a list of them; NULL for a single key */
    PyObject *const *files; /* for each query, what its source says of files; or NULL */
    /* What the function raised. It waits here, so that the library can still store earlier results. */
    PyObject *error[3];
};

static bool set_result(struct computation *computation, pc_results *results, size_t index, PyObject *value) {
    /* A value computed from a file that changed meanwhile belongs to neither its old contents nor its new. */
    unsigned flags = 0;
    if (computation->files[index]) {
        PyObject *changed = PyObject_CallFunctionObjArgs(hooks.files_changed, computation->self->cache,
                                                         computation->files[index], NULL);
        if (!changed)
            return false;
        flags = changed == Py_True ? PC_RESULT_NO_STORE : 0;
        Py_DECREF(changed);
    }
    struct lent_value lent;
    pc_status status = PC_BAD_VALUE;
    if (lent_value_init(&lent, value, computation->self->dataset, computation->queries[index].key))
        WITHOUT_GIL(status = pc_results_set(results, index, &lent.value, flags));
    lent_value_fini(&lent);
    return succeeded(status);
}

static bool compute_one(struct computation *computation, pc_results *results) {
    PyObject *value = PyObject_CallNoArgs(computation->function);
    bool done = value && set_result(computation, results, 0, value);
    Py_XDECREF(value);
    return done;
}

static void keep_first_error(struct computation *computation) {
    if (!computation->error[0] || !PyErr_ExceptionMatches(PyExc_Exception)) {
        for (size_t i = 0; i < 3; i++)
            Py_XDECREF(computation->error[i]);
        PyErr_Fetch(&computation->error[0], &computation->error[1], &computation->error[2]);
    }
    PyErr_Clear();
}

static bool compute_batch(struct computation *computation, const size_t *indices, size_t count,
                          pc_results *results) {
    PyObject *keys = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; keys && i < count; i++)
        PyList_SetItem(keys, (Py_ssize_t)i,
                       Py_NewRef(PyTuple_GetItem(computation->keys, (Py_ssize_t)indices[i])));
    PyObject *values =
        keys ? PyObject_CallFunction(hooks.values_for, "ON", computation->function, keys) : NULL;
    bool going = values != NULL;
    /* The hook's iterator gives exactly one value or exception for each key, or raises. */
    for (size_t i = 0; going; i++) {
        PyObject *value = PyIter_Next(values);
        going = value && i < count;
        if (going && PyExceptionInstance_Check(value))
            PyErr_SetObject((PyObject *)Py_TYPE(value), value);
        else if (going)
            set_result(computation, results, indices[i], value);
        Py_XDECREF(value);
        going = going && (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception));
        if (PyErr_Occurred())
            keep_first_error(computation);
    }
    Py_XDECREF(values);
    return !PyErr_Occurred() && !computation->error[0];
}

static pc_status compute(void *context, const size_t *indices, size_t count, pc_results *results) {
    struct computation *computation = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool done = !PyErr_Occurred() && (computation->keys ? compute_batch(computation, indices, count, results)
                                                        : compute_one(computation, results));
    if (PyErr_Occurred())
        keep_first_error(computation);
    PyGILState_Release(gil);
    return done ? PC_OK : PC_INTERRUPTED;
}

static bool run(struct computation *computation, size_t count, pc_record **records) {
    if (!PyCallable_Check(computation->function)) {
        PyErr_Format(PyExc_TypeError, "`compute` must be a function, not %S; put `lambda:` before it",
                     (PyObject *)Py_TYPE(computation->function));
        return false;
    }
    if (count == 1 && (*records = pc_peek(computation->self->dataset, *computation->queries)))
        return true;
    pc_status status;
    WITHOUT_GIL(status = pc_get_or_compute_many(computation->self->dataset, computation->queries, count,
                                                compute, computation, records));
    if (computation->error[0])
        PyErr_Restore(computation->error[0], computation->error[1], computation->error[2]);
    return succeeded(status);
}

PyObject *dataset_get_or_compute(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                                 PyObject *keywords) {
    static const char *const names[] = {"key", "compute", "source", NULL};
    PyObject *values[] = {NULL, NULL, Py_None};
    pc_source digest;
    pc_query query;
    PyObject *files = NULL;
    if (!parse_arguments("get_or_compute", names, 2, arguments, count, keywords, values) ||
        !make_query(self, values[0], values[2], &digest, &query, &files))
        return NULL;
    pc_record *record;
    bool done =
        run(&(struct computation){.self = self, .function = values[1], .queries = &query, .files = &files}, 1,
            &record);
    Py_XDECREF(files);
    return done ? object_from_record(record) : NULL;
}

bool dataset_compute_records(DatasetObject *self, PyObject *function, const pc_query *queries, size_t count,
                             pc_record **records) {
    PyObject *keys = PyTuple_New((Py_ssize_t)count);
    PyObject **no_files = (PyObject **)PyMem_Calloc(count, sizeof(PyObject *));
    bool done = keys && (no_files || PyErr_NoMemory());
    for (size_t i = 0; done && i < count; i++) {
        PyObject *key = PyUnicode_FromStringAndSize(queries[i].key.data, (Py_ssize_t)queries[i].key.size);
        done = key && PyTuple_SetItem(keys, (Py_ssize_t)i, key) == 0;
    }
    done = done && run(&(struct computation){self, function, queries, keys, no_files, {0}}, count, records);
    PyMem_Free((void *)no_files);
    Py_XDECREF(keys);
    return done;
}

PyObject *dataset_get_or_compute_many(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                                      PyObject *keywords) {
    static const char *const names[] = {"keys", "compute", "sources", NULL};
    PyObject *values[] = {NULL, NULL, Py_None};
    if (!parse_arguments("get_or_compute_many", names, 2, arguments, count, keywords, values))
        return NULL;
    struct query_list list;
    bool done = query_list_init(&list, self, values[0], values[2]) &&
                run(&(struct computation){self, values[1], list.queries, list.keys, list.files, {0}},
                    list.count, list.records);
    PyObject *result = done ? list_from_records(list.records, list.count) : NULL;
    query_list_fini(&list);
    return result;
}
