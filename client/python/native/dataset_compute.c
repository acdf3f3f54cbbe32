/* Reads with a check. The library calls back here, without the GIL, for the values that are missing. */
#include "arguments.h"
#include "checker_type.h"
#include "dataset_methods.h"
#include "from_record.h"
#include "hooks.h"
#include "to_value.h"
#include "traces.h"

/* As `Request` in _follow/guard.py. */
struct computation {
    CheckerObject *checker;
    DatasetObject *dataset;
    PyObject *keys, *sources, *rows, *compute, *again, *inherit;

    struct query_list list;
    uint64_t *digests; /* of the rows; NULL leaves those unchecked */
    /* What the function raised. It waits here, so that the library can still store earlier results. */
    PyObject *error[3];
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

static void keep_first_error(struct computation *computation) {
    bool prevails = !computation->error[0] || !PyErr_ExceptionMatches(PyExc_Exception);
    PyObject *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    prevails |= is_refusal(error[1]);
    for (size_t i = 0; i < 3; i++) {
        Py_XDECREF(prevails ? computation->error[i] : error[i]);
        computation->error[i] = prevails ? error[i] : computation->error[i];
    }
}

static status_t store(struct computation *computation, pc_results *results, size_t index, struct slice inputs,
                      const pc_value *value, unsigned flags) {
    struct buffer trace = {0};
    status_t status = checker_trace(computation->checker->checker, computation->dataset->dataset, inputs,
                                    computation->digests ? computation->digests[index] : 0, &trace);
    if (status == ST_OK)
        status = results_set_traced(results, index, buffer_slice(&trace), value, flags);
    buffer_fini(&trace);
    return status;
}

/* `result` is the value and its inputs, with None for one that is not to be stored. */
static void set_result(struct computation *computation, pc_results *results, size_t index, PyObject *result) {
    PyObject *value, *inputs;
    struct buffer trace = {0};
    struct lent_value lent = {0};
    pc_status status = PC_BAD_VALUE;
    if (PyArg_UnpackTuple(result, "a result", 2, 2, &value, &inputs) &&
        (inputs == Py_None || trace_from_dict(inputs, &trace)) &&
        lent_value_init(&lent, value, computation->dataset->dataset, computation->list.queries[index].key))
        WITHOUT_GIL(status = store(computation, results, index, buffer_slice(&trace), &lent.value,
                                   inputs == Py_None ? PC_RESULT_NO_STORE : 0));
    lent_value_fini(&lent);
    buffer_fini(&trace);
    succeeded(status);
}

static void compute_wanted(struct computation *computation, const size_t *indices, size_t count,
                           pc_results *results) {
    PyObject *wanted = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; wanted && i < count; i++)
        if (PyList_SetItem(wanted, (Py_ssize_t)i, describe_query(computation, indices[i])) != 0 ||
            PyErr_Occurred())
            Py_CLEAR(wanted);
    PyObject *iterable = wanted ? PyObject_CallFunctionObjArgs(computation->compute, wanted, NULL) : NULL;
    PyObject *values = iterable ? PyObject_GetIter(iterable) : NULL;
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
    Py_XDECREF(values);
    Py_XDECREF(iterable);
    Py_XDECREF(wanted);
}

static pc_status compute(void *context, const size_t *indices, size_t count, pc_results *results) {
    struct computation *computation = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!PyErr_Occurred())
        compute_wanted(computation, indices, count, results);
    if (PyErr_Occurred())
        keep_first_error(computation);
    if (is_refusal(computation->error[1]))
        results_discard(results);
    PyGILState_Release(gil);
    return computation->error[0] ? PC_INTERRUPTED : PC_OK;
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
    pc_status status;
    WITHOUT_GIL(status = checker_get(computation->checker->checker, computation->dataset->dataset, &call,
                                     compute, list->records));
    if (computation->error[0])
        PyErr_Restore(computation->error[0], computation->error[1], computation->error[2]);
    if (status == PC_MISS && !PyErr_Occurred())
        return status;
    return succeeded(status) && !PyErr_Occurred() && tell_traces(computation) ? PC_OK : PC_INTERRUPTED;
}

static void computation_fini(struct computation *computation) {
    query_list_fini(&computation->list);
    PyMem_Free(computation->digests);
}

PyObject *checker_get_values(PyObject *self, PyObject *arguments) {
    struct computation computation = {0};
    pc_status status = run(&computation, self, arguments);
    PyObject *values = status == PC_OK ? list_from_records(computation.list.records, computation.list.count)
                       : status == PC_MISS ? Py_NewRef(Py_None)
                                           : NULL;
    computation_fini(&computation);
    return values;
}

bool dataset_compute_records(PyObject *plan, const pc_query *queries, size_t count, pc_record **records) {
    PyObject *keys = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; keys && i < count; i++) {
        PyObject *key = PyUnicode_FromStringAndSize(queries[i].key.data, (Py_ssize_t)queries[i].key.size);
        if (!key || PyList_SetItem(keys, (Py_ssize_t)i, key) != 0)
            Py_CLEAR(keys);
    }
    PyObject *planned = keys ? PyObject_CallFunction(plan, "N", keys) : NULL;
    PyObject *checker, *request;
    struct computation computation = {0};
    bool done = planned &&
                PyArg_ParseTuple(planned, "O!O!", checker_type, &checker, &PyTuple_Type, &request) &&
                succeeded(run(&computation, checker, request));
    for (size_t i = 0; done && i < smaller(count, computation.list.count); i++) {
        records[i] = computation.list.records[i];
        computation.list.records[i] = NULL;
    }
    computation_fini(&computation);
    Py_XDECREF(planned);
    return done;
}
