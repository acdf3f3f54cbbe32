#include "arguments.h"
#include "dataset_methods.h"
#include "from_record.h"
#include "hooks.h"
#include "traces.h"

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
        WITHOUT_GIL(status = pc_get(self->dataset, query, &record));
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

static PyObject *read_many(DatasetObject *self, const struct query_list *list) {
    if (!note_read(self, TRACE_ASKED_RECORD, list->keys))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = pc_get_many(self->dataset, list->queries, list->count, list->records));
    return status == PC_OK ? list_from_records(list->records, list->count) : raise_status(status);
}

PyObject *dataset_get_many(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count,
                           PyObject *keywords) {
    static const char *const names[] = {"keys", "sources", NULL};
    PyObject *values[] = {NULL, Py_None};
    if (!parse_arguments("get_many", names, 1, arguments, count, keywords, values))
        return NULL;
    struct query_list list;
    PyObject *result = query_list_init(&list, self, values[0], values[1]) ? read_many(self, &list) : NULL;
    query_list_fini(&list);
    return result;
}

int dataset_contains(DatasetObject *self, PyObject *key) {
    pc_query query;
    if (!make_query(self, key, Py_None, NULL, &query, NULL) || !note_read(self, TRACE_ASKED_RECORD, key))
        return -1;
    bool found;
    pc_status status;
    WITHOUT_GIL(status = pc_contains(self->dataset, &query, 1, &found));
    return succeeded(status) ? found : -1;
}

PyObject *dataset_missing(DatasetObject *self, PyObject *arguments) {
    PyObject *keys, *sources;
    if (!PyArg_ParseTuple(arguments, "OO", &keys, &sources))
        return NULL;
    struct query_list list;
    bool *found = NULL;
    pc_status status = PC_BAD_ARGUMENT;
    if (query_list_init(&list, self, keys, sources) && note_read(self, TRACE_ASKED_RECORD, list.keys) &&
        ((found = PyMem_Calloc(list.count + 1, sizeof *found)) || PyErr_NoMemory()))
        WITHOUT_GIL(status = pc_contains(self->dataset, list.queries, list.count, found));
    PyObject *missing = succeeded(status) ? PyList_New(0) : NULL;
    for (size_t i = 0; missing && found && i < list.count; i++)
        if (!found[i] && PyList_Append(missing, PyTuple_GetItem(list.keys, (Py_ssize_t)i)) != 0)
            Py_CLEAR(missing);
    PyMem_Free(found);
    query_list_fini(&list);
    return missing;
}

Py_ssize_t dataset_length(DatasetObject *self) {
    if (!note_read(self, TRACE_DATASET, NULL))
        return -1;
    uint64_t count;
    pc_status status;
    WITHOUT_GIL(status = pc_dataset_count(self->dataset, &count));
    return succeeded(status) ? (Py_ssize_t)count : -1;
}
