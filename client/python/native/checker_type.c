#include "checker_type.h"

#include "checksum.h"
#include "probes.h"
#include "queries.h"
#include "traces.h"
#include "values.h"

static status_t code_for(void *context, struct slice name, uint64_t *digest) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *found = PyErr_Occurred()
                          ? NULL
                          : PyObject_CallFunction(((CheckerObject *)context)->code_for, "N",
                                                  PyUnicode_DecodeUTF8((const char *)name.data,
                                                                       (Py_ssize_t)name.size, "replace"));
    status_t status = !found ? ST_INTERRUPTED : found == Py_None ? ST_MISS : ST_OK;
    *digest = status == ST_OK ? PyLong_AsUnsignedLongLongMask(found) : 0;
    Py_XDECREF(found);
    PyGILState_Release(gil);
    return status;
}

static PyObject *checker_create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    CheckerObject *self = (CheckerObject *)PyType_GenericAlloc(type, 0);
    CacheObject *cache;
    const char *facts, *project;
    Py_ssize_t requested;
    if (!self)
        return NULL;
    self->arguments = Py_NewRef(arguments);
    bool is_made = PyArg_ParseTuple(arguments, "O!syOO!n", cache_type, &cache, &facts, &project,
                                    &self->code_for, &PyTuple_Type, &self->probes, &requested);
    if (is_made) {
        self->function = (struct function){json_loads(facts, 0, NULL), code_for, self};
        /* A path need not be UTF-8. */
        is_made =
            json_object_set_new(self->function.facts, "project", json_string_nocheck(project)) == 0
                ? succeeded(checker_new(cache->cache, &self->function, (size_t)requested, &self->checker))
                : PyErr_NoMemory() != NULL;
    }
    if (!is_made)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int checker_traverse(CheckerObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->arguments);
    return 0;
}

static void checker_dealloc(CheckerObject *self) {
    PyObject_GC_UnTrack(self);
    checker_free(self->checker);
    json_decref(self->function.facts);
    Py_XDECREF(self->arguments);
    release_object((PyObject *)self);
}

PyObject *checker_try_hit(CheckerObject *self, DatasetObject *dataset, PyObject *key, PyObject *source,
                          uint64_t row) {
    pc_source digest;
    pc_query query;
    if (is_tracing() || !probes_hold(self->probes) ||
        !make_query(dataset, key, source, &digest, &query, NULL))
        return NULL;
    pc_record *record = checker_peek(self->checker, dataset->dataset, query, row);
    if (!record)
        WITHOUT_GIL(checker_read(self->checker, dataset->dataset,
                                 &(struct checked_queries){&query, 1, .rows = &row}, &record));
    return record ? object_from_record(record) : NULL;
}

static PyObject *checker_hit(CheckerObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "hit() takes a dataset or None, a key, a source and a row");
    PyObject *value = PyObject_TypeCheck(arguments[0], dataset_type)
                          ? checker_try_hit(self, (DatasetObject *)arguments[0], arguments[1], arguments[2],
                                            PyLong_AsUnsignedLongLongMask(arguments[3]))
                          : NULL;
    return value || PyErr_Occurred() ? value : Py_NewRef(Py_None);
}

static PyObject *checker_choose(CheckerObject *self, PyObject *arguments) {
    DatasetObject *natural;
    int may_start;
    if (!PyArg_ParseTuple(arguments, "O!p", dataset_type, &natural, &may_start))
        return NULL;
    SCOPED_MEMORY char *config = NULL;
    pc_status status = WITHOUT_GIL(variants_choose(natural->dataset, &self->function, may_start, &config));
    return config ? Py_BuildValue("sN", config, PyBool_FromLong(status == PC_OK)) : raise_status(status);
}

static int compare_keys(const void *first, const void *second) {
    uint64_t a = ((const struct keyed_row *)first)->key, b = ((const struct keyed_row *)second)->key;
    return (a > b) - (a < b);
}

static PyObject *checker_watch(CheckerObject *self, PyObject *arguments) {
    DatasetObject *dataset;
    KeyListObject *keys;
    PyArrayObject *rows;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", dataset_type, &dataset, key_list_type, &keys, &PyArray_Type,
                          &rows))
        return NULL;
    size_t count = smaller((size_t)PyArray_NBYTES(rows) / sizeof(uint64_t), pc_key_list_count(keys->list));
    PyObject *room =
        PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)((count + 1) * sizeof(struct keyed_row)));
    PyObject *kept = room ? Py_BuildValue("ON", self, room) : NULL;
    if (!kept || dataset->watch) {
        Py_XDECREF(kept);
        return kept ? PyErr_Format(PyExc_ValueError, "the handle is watched already") : NULL;
    }
    dataset->watch = kept;
    struct keyed_row *table = (struct keyed_row *)PyByteArray_AsString(room);
    for (size_t i = 0; i < count; i++) {
        pc_bytes key = pc_key_list_at(keys->list, i);
        table[i] = (struct keyed_row){checksum_64(slice_of(key.data, key.size), 0),
                                      ((const uint64_t *)PyArray_DATA(rows))[i]};
    }
    qsort(table, count, sizeof *table, compare_keys);
    checker_watch_batches(self->checker, dataset->dataset, table, count);
    Py_RETURN_NONE;
}

/* ---- Reads with a check. The library calls back, without the GIL, for the values that are missing. ---- */

/* As `Request` in _follow/guard.py. */
struct computation {
    CheckerObject *checker;
    DatasetObject *dataset;
    PyObject *keys, *sources, *rows, *compute, *again, *inherit;

    struct query_list list;
    uint64_t *digests; /* of the rows; NULL leaves those unchecked */
    /* What the function raised. It waits here, so that the library can still store earlier results. */
    struct raised error;
};

/* The index, the key, and what the source says of files. */
static PyObject *describe_query(const struct computation *computation, size_t index) {
    PyObject *files = computation->list.files[index];
    return Py_BuildValue("nOO", (Py_ssize_t)index, PyTuple_GetItem(computation->list.keys, (Py_ssize_t)index),
                         files ? files : Py_None);
}

/* As in _errors.py. */
static bool is_refusal(PyObject *error) {
    return error && PyObject_HasAttrString(error, "is_refusal");
}

/* A refusal, or one such as KeyboardInterrupt, takes the place of an earlier error. */
static void keep_first_error(struct computation *computation) {
    bool prevails = !computation->error.type || !PyErr_ExceptionMatches(PyExc_Exception);
    struct raised error = take_raised();
    if (prevails || is_refusal(error.value)) {
        drop_raised(computation->error);
        computation->error = error;
    } else {
        drop_raised(error);
    }
}

static status_t store(struct computation *computation, pc_results *results, size_t index, struct slice inputs,
                      const pc_value *value, unsigned flags) {
    SCOPED_BUFFER trace = {0};
    TRY(checker_trace(computation->checker->checker, computation->dataset->dataset, inputs,
                      computation->digests ? computation->digests[index] : 0, &trace));
    return results_set_traced(results, index, buffer_slice(&trace), value, flags);
}

/* `result` is the value and its inputs, with None for one that is not to be stored. */
static void set_result(struct computation *computation, pc_results *results, size_t index, PyObject *result) {
    PyObject *value, *inputs;
    SCOPED_BUFFER trace = {0};
    SCOPED_VALUE lent = {0};
    if (PyArg_UnpackTuple(result, "a result", 2, 2, &value, &inputs) &&
        (inputs == Py_None || trace_from_dict(inputs, &trace)) &&
        lent_value_init(&lent, value, computation->dataset->dataset, computation->list.queries[index].key))
        succeeded(WITHOUT_GIL(store(computation, results, index, buffer_slice(&trace), &lent.value,
                                    inputs == Py_None ? PC_RESULT_NO_STORE : 0)));
}

static void compute_wanted(struct computation *computation, const size_t *indices, size_t count,
                           pc_results *results) {
    SCOPED_OBJECT *wanted = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; wanted && i < count; i++)
        if (PyList_SetItem(wanted, (Py_ssize_t)i, describe_query(computation, indices[i])) != 0 ||
            PyErr_Occurred())
            Py_CLEAR(wanted);
    SCOPED_OBJECT *iterable =
        wanted ? PyObject_CallFunctionObjArgs(computation->compute, wanted, NULL) : NULL;
    SCOPED_OBJECT *values = iterable ? PyObject_GetIter(iterable) : NULL;
    bool going = values != NULL;
    /* It gives exactly one result or exception for each key, or raises. */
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
}

static pc_status compute(void *context, const size_t *indices, size_t count, pc_results *results) {
    struct computation *computation = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred())
        compute_wanted(computation, indices, count, results);
    if (PyErr_Occurred())
        keep_first_error(computation);
    if (is_refusal(computation->error.value))
        results_discard(results);
    PyGILState_Release(gil);
    return computation->error.type ? PC_INTERRUPTED : PC_OK;
}

/* If the function fails, its caller gets that error when the value has to be computed. */
static status_t compute_again(void *context, size_t index, pc_record **record) {
    struct computation *computation = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *value = PyErr_Occurred() ? NULL
                                       : PyObject_CallFunction(computation->again, "(N)",
                                                               describe_query(computation, index));
    status_t status = value && (*record = record_from_object(value)) ? ST_OK : ST_INTERRUPTED;
    Py_XDECREF(value);
    if (status != ST_OK && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
        status = ST_BAD_VALUE;
    }
    PyGILState_Release(gil);
    return status;
}

static bool take_rows(struct computation *computation) {
    if (computation->rows == Py_None)
        return true;
    computation->digests = PyMem_Calloc(computation->list.count + 1, sizeof(uint64_t));
    for (size_t i = 0; computation->digests && i < computation->list.count; i++) {
        PyObject *row = PyList_GetItem(computation->rows, (Py_ssize_t)i);
        if (!row)
            return false;
        computation->digests[i] = PyLong_AsUnsignedLongLongMask(row);
    }
    return computation->digests ? !PyErr_Occurred() : PyErr_NoMemory() != NULL;
}

static bool tell_traces(const struct computation *computation) {
    for (size_t i = 0; computation->inherit != Py_None && i < computation->list.count; i++) {
        const pc_record *record = computation->list.records[i];
        PyObject *done = PyObject_CallFunction(computation->inherit, "NN", describe_query(computation, i),
                                               dict_from_trace(trace_of(record)));
        if (!done)
            return false;
        Py_DECREF(done);
    }
    return true;
}

/* Leaves the records in the list. PC_MISS as for checker_get(); after any other failure an exception is set.
 */
static pc_status run(struct computation *computation, PyObject *checker, PyObject *request) {
    computation->checker = (CheckerObject *)checker;
    struct query_list *list = &computation->list;
    if (!PyArg_ParseTuple(request, "O!OOOOOO", dataset_type, &computation->dataset, &computation->keys,
                          &computation->sources, &computation->rows, &computation->compute,
                          &computation->again, &computation->inherit) ||
        !query_list_init(list, computation->dataset, computation->keys, computation->sources) ||
        !take_rows(computation))
        return PC_BAD_ARGUMENT;
    struct checked_queries call = {list->queries, list->count, computation->digests, compute_again,
                                   computation};
    pc_status status = WITHOUT_GIL(checker_get(computation->checker->checker, computation->dataset->dataset,
                                               &call, compute, list->records));
    if (computation->error.type)
        restore_raised(computation->error);
    if (status == PC_MISS && !PyErr_Occurred())
        return status;
    return succeeded(status) && !PyErr_Occurred() && tell_traces(computation) ? PC_OK : PC_INTERRUPTED;
}

static void computation_fini(struct computation *computation) {
    query_list_fini(&computation->list);
    PyMem_Free(computation->digests);
}

static PyObject *checker_get_values(PyObject *self, PyObject *arguments) {
    SCOPED(computation_fini) struct computation computation = {0};
    pc_status status = run(&computation, self, arguments);
    if (status == PC_MISS)
        Py_RETURN_NONE;
    return status == PC_OK ? list_from_records(computation.list.records, computation.list.count) : NULL;
}

bool checker_compute_records(PyObject *plan, const pc_query *queries, size_t count, pc_record **records) {
    PyObject *keys = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; keys && i < count; i++) {
        PyObject *key = PyUnicode_FromStringAndSize(queries[i].key.data, (Py_ssize_t)queries[i].key.size);
        if (!key || PyList_SetItem(keys, (Py_ssize_t)i, key) != 0)
            Py_CLEAR(keys);
    }
    SCOPED_OBJECT *planned = keys ? PyObject_CallFunction(plan, "N", keys) : NULL;
    PyObject *checker, *request;
    SCOPED(computation_fini) struct computation computation = {0};
    bool done = planned &&
                PyArg_ParseTuple(planned, "O!O!", checker_type, &checker, &PyTuple_Type, &request) &&
                succeeded(run(&computation, checker, request));
    for (size_t i = 0; done && i < smaller(count, computation.list.count); i++) {
        records[i] = computation.list.records[i];
        computation.list.records[i] = NULL;
    }
    return done;
}

static PyMethodDef methods[] = {
    {"hit", METHOD(checker_hit), METH_FASTCALL, NULL},
    {"get", checker_get_values, METH_VARARGS, NULL},
    {"choose", METHOD(checker_choose), METH_VARARGS, NULL},
    {"watch", METHOD(checker_watch), METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_new, checker_create},
                              {Py_tp_traverse, checker_traverse},
                              {Py_tp_dealloc, checker_dealloc},
                              {Py_tp_methods, methods},
                              {0}};

PyType_Spec checker_spec = {"phonocache._native.Checker", sizeof(CheckerObject), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
