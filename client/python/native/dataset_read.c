#include "dataset_methods.h"
#include "queries.h"
#include "traces.h"
#include "values.h"

/* With a `fallback`, a miss gives that instead of MissingError. */
static PyObject *read_one(DatasetObject *self, PyObject *key, PyObject *source, PyObject *fallback) {
    pc_source digest;
    pc_query query;
    if (!make_query(self, key, source, &digest, &query, NULL) ||
        !note_read(self, fallback ? TRACE_ASKED_RECORD : TRACE_RECORD, key))
        return NULL;
    pc_record *record = pc_peek(self->dataset, query);
    pc_status status = PC_OK;
    if (!record)
        status = WITHOUT_GIL(pc_get(self->dataset, query, &record));
    if (status == PC_OK)
        return object_from_record(record);
    return status == PC_MISS && fallback ? Py_NewRef(fallback) : raise_status(status);
}

PyObject *dataset_subscript(DatasetObject *self, PyObject *key) {
    return read_one(self, key, Py_None, NULL);
}

PyObject *dataset_get(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    static const char *const names[] = {"key", "default", "source", NULL};
    PyObject *values[] = {NULL, Py_None, Py_None};
    if (!parse_arguments("get", names, 1, arguments, count, keywords, values))
        return NULL;
    return read_one(self, values[0], values[2], values[1]);
}

PyObject *dataset_get_many(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                           PyObject *keywords) {
    static const char *const names[] = {"keys", "sources", NULL};
    PyObject *values[] = {NULL, Py_None};
    if (!parse_arguments("get_many", names, 1, arguments, count, keywords, values))
        return NULL;
    SCOPED_QUERIES list;
    if (!query_list_init(&list, self, values[0], values[1]) ||
        !note_read(self, TRACE_ASKED_RECORD, list.keys))
        return NULL;
    pc_status status = WITHOUT_GIL(pc_get_many(self->dataset, list.queries, list.count, list.records));
    return status == PC_OK ? list_from_records(list.records, list.count) : raise_status(status);
}

int dataset_contains(DatasetObject *self, PyObject *key) {
    pc_query query;
    if (!make_query(self, key, Py_None, NULL, &query, NULL) || !note_read(self, TRACE_ASKED_RECORD, key))
        return -1;
    bool found;
    return succeeded(WITHOUT_GIL(pc_contains(self->dataset, &query, 1, &found))) ? found : -1;
}

PyObject *dataset_missing(DatasetObject *self, PyObject *arguments) {
    PyObject *keys, *sources;
    if (!PyArg_ParseTuple(arguments, "OO", &keys, &sources))
        return NULL;
    SCOPED_QUERIES list;
    if (!query_list_init(&list, self, keys, sources) || !note_read(self, TRACE_ASKED_RECORD, list.keys))
        return NULL;
    bool *found = PyMem_Calloc(list.count + 1, sizeof *found);
    if (!found)
        return PyErr_NoMemory();
    pc_status status = WITHOUT_GIL(pc_contains(self->dataset, list.queries, list.count, found));
    PyObject *missing = succeeded(status) ? PyList_New(0) : NULL;
    for (size_t i = 0; missing && i < list.count; i++)
        if (!found[i] && PyList_Append(missing, PyTuple_GetItem(list.keys, (Py_ssize_t)i)) != 0)
            Py_CLEAR(missing);
    PyMem_Free(found);
    return missing;
}

Py_ssize_t dataset_length(DatasetObject *self) {
    if (!note_read(self, TRACE_DATASET, NULL))
        return -1;
    uint64_t count;
    return succeeded(WITHOUT_GIL(pc_dataset_count(self->dataset, &count))) ? (Py_ssize_t)count : -1;
}

/* ---- The iterator over a dataset's keys ---- */

typedef struct {
    PyObject_HEAD
    PyObject *dataset;
    pc_keys *keys;
    bool running;
} KeysObject;

PyObject *dataset_iterate(DatasetObject *self) {
    KeysObject *iterator =
        note_read(self, TRACE_DATASET, NULL) ? (KeysObject *)PyType_GenericAlloc(keys_type, 0) : NULL;
    if (!iterator)
        return NULL;
    iterator->dataset = Py_NewRef((PyObject *)self);
    pc_status status = pc_keys_new(self->dataset, &iterator->keys);
    if (status == PC_OK)
        return (PyObject *)iterator;
    Py_DECREF(iterator);
    return raise_status(status);
}

static PyObject *keys_next(KeysObject *self) {
    if (self->running)
        return PyErr_Format(PyExc_ValueError, "another thread is using this iterator");
    self->running = true;
    pc_bytes key;
    pc_status status = WITHOUT_GIL(pc_keys_next(self->keys, &key));
    self->running = false;
    if (status == PC_OK)
        return PyUnicode_FromStringAndSize(key.data, (Py_ssize_t)key.size);
    return status == PC_MISS ? NULL : raise_status(status);
}

static void keys_dealloc(KeysObject *self) {
    pc_keys_free(self->keys);
    Py_XDECREF(self->dataset);
    release_object((PyObject *)self);
}

static PyType_Slot slots[] = {
    {Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, keys_next}, {Py_tp_dealloc, keys_dealloc}, {0}};

PyType_Spec keys_spec = {"phonocache._native.Keys", sizeof(KeysObject), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
