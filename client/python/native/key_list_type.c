/* _native.KeyList: a loader's keys, without a Python object for each. */
#include "checksum.h"
#include "queries.h"

static bool add_keys(pc_key_list *list, PyObject *keys) {
    if (PyObject_TypeCheck(keys, dataset_type)) {
        pc_status status;
        status = WITHOUT_GIL(pc_key_list_add_all(list, ((DatasetObject *)keys)->dataset));
        return succeeded(status);
    }
    PyObject *iterator = PyObject_GetIter(keys);
    for (PyObject *key; iterator && !PyErr_Occurred() && (key = PyIter_Next(iterator)); Py_DECREF(key)) {
        Py_ssize_t size;
        const char *text = PyUnicode_Check(key) ? PyUnicode_AsUTF8AndSize(key, &size) : NULL;
        if (text)
            succeeded(pc_key_list_add(list, (pc_bytes){text, (size_t)size}));
        else if (!PyErr_Occurred())
            PyErr_Format(PyExc_TypeError, "a key must be a string, not %S", (PyObject *)Py_TYPE(key));
    }
    Py_XDECREF(iterator);
    return !PyErr_Occurred();
}

static PyObject *key_list_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *keys;
    KeyListObject *self =
        PyArg_ParseTuple(arguments, "O", &keys) ? (KeyListObject *)PyType_GenericAlloc(type, 0) : NULL;
    if (self && !(succeeded(pc_key_list_new(&self->list)) && add_keys(self->list, keys)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void key_list_dealloc(KeyListObject *self) {
    pc_key_list_free(self->list);
    release_object((PyObject *)self);
}

static Py_ssize_t key_list_length(KeyListObject *self) {
    return (Py_ssize_t)pc_key_list_count(self->list);
}

static PyObject *key_list_item(KeyListObject *self, Py_ssize_t index) {
    if ((size_t)index >= pc_key_list_count(self->list))
        return PyErr_Format(PyExc_IndexError, "there is no key %zd", index);
    pc_bytes key = pc_key_list_at(self->list, (size_t)index);
    return PyUnicode_FromStringAndSize(key.data, (Py_ssize_t)key.size);
}

static PyObject *key_list_digest(KeyListObject *self, PyObject *Py_UNUSED(unused)) {
    pc_source source = pc_key_list_digest(self->list);
    return bytes_of_source(source);
}

static PyObject *key_list_hashes(KeyListObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *array = PyArray_SimpleNew(1, &(npy_intp){key_list_length(self)}, NPY_UINT64);
    uint64_t *hashes = array ? PyArray_DATA((PyArrayObject *)array) : NULL;
    for (size_t i = 0; hashes && i < pc_key_list_count(self->list); i++) {
        pc_bytes key = pc_key_list_at(self->list, i);
        hashes[i] = checksum_64(slice_of(key.data, key.size), 0);
    }
    return array;
}

static PyObject *key_list_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("O(N)", key_list_type, PySequence_List(self));
}

static PyMethodDef methods[] = {{"digest", METHOD(key_list_digest), METH_NOARGS, NULL},
                                {"hashes", METHOD(key_list_hashes), METH_NOARGS, NULL},
                                {"__reduce__", key_list_reduce, METH_NOARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_new, key_list_new},   {Py_tp_dealloc, key_list_dealloc},
                              {Py_tp_methods, methods},    {Py_sq_length, key_list_length},
                              {Py_sq_item, key_list_item}, {0}};

PyType_Spec key_list_spec = {"phonocache._native.KeyList", sizeof(KeyListObject), 0, Py_TPFLAGS_DEFAULT,
                             slots};
