/* The iterator over a dataset's keys. */
#include "dataset_methods.h"
#include "hooks.h"
#include "traces.h"

typedef struct {
    PyObject_HEAD
    PyObject *dataset;
    pc_keys *keys;
    bool running;
} KeysObject;

PyTypeObject *keys_type;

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
    pc_status status;
    WITHOUT_GIL(status = pc_keys_next(self->keys, &key));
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
