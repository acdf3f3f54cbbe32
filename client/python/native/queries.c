#include "queries.h"

bool parse_arguments(const char *function, const char *const *names, size_t required,
                     PyObject *const *arguments, Py_ssize_t count, PyObject *keywords, PyObject **values) {
    Py_ssize_t known = 0;
    while (names[known])
        known++;
    if (count > known) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %zd arguments, not %zd", function, known, count);
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        values[i] = arguments[i];
    for (Py_ssize_t k = 0; keywords && k < PyTuple_Size(keywords); k++) {
        PyObject *keyword = PyTuple_GetItem(keywords, k);
        Py_ssize_t i = count;
        while (i < known && PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
            i++;
        if (i == known) {
            PyErr_Format(PyExc_TypeError, "%s() got an unexpected or repeated argument %R", function,
                         keyword);
            return false;
        }
        values[i] = arguments[count + k];
    }
    for (size_t i = 0; i < required; i++) {
        if (!values[i]) {
            PyErr_Format(PyExc_TypeError, "%s() needs the argument '%s'", function, names[i]);
            return false;
        }
    }
    return true;
}

static bool borrow_key(PyObject *key, pc_bytes *bytes) {
    if (!PyUnicode_CheckExact(key) && !PyUnicode_Check(key)) {
        PyErr_Format(PyExc_TypeError, "a key must be a string, not %S", (PyObject *)Py_TYPE(key));
        return false;
    }
    Py_ssize_t size;
    bytes->data = PyUnicode_AsUTF8AndSize(key, &size);
    bytes->size = (size_t)size;
    if (!bytes->data) {
        PyErr_Clear();
        raise_message(PC_BAD_ARGUMENT,
                      PyUnicode_FromFormat("key %.200A has a lone surrogate, which UTF-8 cannot hold", key));
    }
    return bytes->data != NULL;
}

static bool digest_source(DatasetObject *self, PyObject *source, pc_source *digest, PyObject **files) {
    Py_ssize_t size;
    const char *text = PyUnicode_CheckExact(source) ? PyUnicode_AsUTF8AndSize(source, &size) : NULL;
    if (text) {
        *digest = pc_source_of((pc_bytes){text, (size_t)size});
        return true;
    }
    PyErr_Clear();
    SCOPED_OBJECT *resolved = PyObject_CallFunctionObjArgs(hooks.resolve_source, self->cache, source, NULL);
    const char *bytes;
    PyObject *named;
    if (!resolved || !PyArg_ParseTuple(resolved, "y#O!", &bytes, &size, &PyList_Type, &named))
        return false;
    memcpy(digest->digest, bytes, sizeof digest->digest);
    if (files && PyList_Size(named))
        *files = Py_NewRef(named);
    return true;
}

bool make_query(DatasetObject *self, PyObject *key, PyObject *source, pc_source *room, pc_query *query,
                PyObject **files) {
    query->source = source == Py_None ? NULL : room;
    return borrow_key(key, &query->key) && (source == Py_None || digest_source(self, source, room, files));
}

static PyObject *as_tuple(PyObject *items, const char *what) {
    if (PyUnicode_Check(items) || PyBytes_Check(items))
        return PyErr_Format(PyExc_TypeError, "%s must be a list, not one string", what);
    return PySequence_Tuple(items);
}

static bool fill_queries(struct query_list *list, DatasetObject *self, PyObject *sources) {
    if (sources && (size_t)PyTuple_Size(sources) != list->count) {
        raise_message(PC_BAD_ARGUMENT,
                      PyUnicode_FromFormat("%zu keys but %zd sources; give one source for each key",
                                           list->count, PyTuple_Size(sources)));
        return false;
    }
    list->queries =
        PyMem_Calloc(list->count + 1, sizeof *list->queries + sizeof *list->sources + 2 * sizeof(void *));
    if (!list->queries)
        return PyErr_NoMemory() != NULL;
    list->sources = (pc_source *)(list->queries + list->count);
    list->files = (PyObject **)(list->sources + list->count);
    list->records = (pc_record **)(list->files + list->count);
    for (Py_ssize_t i = 0; i < (Py_ssize_t)list->count; i++)
        if (!make_query(self, PyTuple_GetItem(list->keys, i), sources ? PyTuple_GetItem(sources, i) : Py_None,
                        &list->sources[i], &list->queries[i], &list->files[i]))
            return false;
    return true;
}

bool query_list_init(struct query_list *list, DatasetObject *self, PyObject *keys, PyObject *sources) {
    *list = (struct query_list){.keys = as_tuple(keys, "keys")};
    if (!list->keys)
        return false;
    list->count = (size_t)PyTuple_Size(list->keys);
    if (sources == Py_None)
        return fill_queries(list, self, NULL);
    SCOPED_OBJECT *ordered =
        PyList_CheckExact(sources)
            ? Py_NewRef(sources)
            : PyObject_CallFunctionObjArgs(hooks.sources_in_order, list->keys, sources, NULL);
    SCOPED_OBJECT *tuple = ordered ? as_tuple(ordered, "sources") : NULL;
    return tuple && fill_queries(list, self, tuple);
}

void query_list_fini(struct query_list *list) {
    for (size_t i = 0; list->queries && i < list->count; i++) {
        Py_XDECREF(list->files[i]);
        pc_record_free(list->records[i]);
    }
    Py_XDECREF(list->keys);
    PyMem_Free(list->queries);
}

const pc_value *field_of(PyObject *object, pc_value *field) {
    *field = (pc_value){.kind = PC_NULL};
    Py_ssize_t size;
    const char *text = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &size) : NULL;
    if (text)
        *field = (pc_value){.kind = PC_STRING, .as.bytes = {text, (size_t)size}};
    else if (PyLong_Check(object))
        *field = (pc_value){.kind = PC_INT, .as.integer = PyLong_AsLongLong(object)};
    PyErr_Clear();
    return object == Py_None ? NULL : field;
}
