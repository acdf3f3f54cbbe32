#include "checker_type.h"

#include "arguments.h"
#include "checksum.h"
#include "from_record.h"
#include "hooks.h"
#include "probes.h"

PyTypeObject *checker_type;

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

static PyObject *checker_create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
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
    char *config;
    pc_status status;
    WITHOUT_GIL(status = variants_choose(natural->dataset, &self->function, may_start, &config));
    PyObject *choice =
        config ? Py_BuildValue("sN", config, PyBool_FromLong(status == PC_OK)) : raise_status(status);
    free(config);
    return choice;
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
