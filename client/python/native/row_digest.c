/* The digest of a row, which each hit of a CachedDataset takes. */
#include "checksum.h"
#include "native.h"

struct hashing {
    uint64_t digest;
    struct slice project;
    PyObject *describe;
};

static bool add(struct hashing *hashing, int tag, const void *data, size_t size) {
    hashing->digest = checksum_64(slice_of(data, size), hashing->digest + (uint64_t)tag);
    return true;
}

static bool add_text(struct hashing *hashing, int tag, PyObject *text) {
    Py_ssize_t size;
    const char *data = PyUnicode_AsUTF8AndSize(text, &size);
    if (!data)
        return false;
    size_t skipped =
        slice_starts_with(slice_of(data, (size_t)size), hashing->project) ? hashing->project.size : 0;
    return add(hashing, tag + (skipped > 0), data + skipped, (size_t)size - skipped);
}

static bool add_other(struct hashing *hashing, PyObject *value) {
    PyErr_Clear();
    PyObject *text = PyObject_CallFunctionObjArgs(hashing->describe, value, NULL);
    bool is_added = text && add_text(hashing, 'o', text);
    Py_XDECREF(text);
    return is_added;
}

static bool add_value(struct hashing *hashing, PyObject *value, unsigned depth);

/* `describe` may let other threads run, which may change the container. */
static bool add_held(struct hashing *hashing, PyObject *value, unsigned depth) {
    Py_INCREF(value);
    bool is_added = add_value(hashing, value, depth);
    Py_DECREF(value);
    return is_added;
}

static bool add_items(struct hashing *hashing, PyObject *container, unsigned depth) {
    bool is_dict = PyDict_CheckExact(container), is_list = PyList_CheckExact(container);
    bool going = add(hashing, is_dict ? '{' : is_list ? '[' : '(', NULL, 0);
    PyObject *key, *item;
    for (Py_ssize_t at = 0; going && is_dict && PyDict_Next(container, &at, &key, &item);) {
        Py_INCREF(item);
        going = add_held(hashing, key, depth) && add_value(hashing, item, depth);
        Py_DECREF(item);
    }
    for (Py_ssize_t i = 0; going && !is_dict && i < Py_SIZE(container); i++)
        going = add_held(hashing, (is_list ? PyList_GetItem : PyTuple_GetItem)(container, i), depth);
    return going && add(hashing, ')', NULL, 0);
}

static bool add_value(struct hashing *hashing, PyObject *value, unsigned depth) {
    if (PyUnicode_CheckExact(value))
        return add_text(hashing, 's', value) || add_other(hashing, value);
    if (PyLong_CheckExact(value) || PyBool_Check(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        return overflow ? add_other(hashing, value)
                        : add(hashing, PyBool_Check(value) ? '?' : 'i', &number, sizeof number);
    }
    if (PyFloat_CheckExact(value))
        return add(hashing, 'f', &(double){PyFloat_AsDouble(value)}, sizeof(double));
    if (value == Py_None)
        return add(hashing, 'n', NULL, 0);
    bool is_container = PyDict_CheckExact(value) || PyList_CheckExact(value) || PyTuple_CheckExact(value);
    return is_container && depth < 4 ? add_items(hashing, value, depth + 1) : add_other(hashing, value);
}

/* Takes the containers of rows, an index into them, the project's folder, and a function that gives a text
 * for whatever is not plain data. If no container has the index, that counts itself. */
static PyObject *row_digest(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != 4 || !PyList_Check(arguments[0]) || !PyBytes_Check(arguments[2]))
        return PyErr_Format(PyExc_TypeError, "row_digest() takes a list, an index, bytes and a function");
    struct hashing hashing = {0, slice_of(PyBytes_AsString(arguments[2]), (size_t)PyBytes_Size(arguments[2])),
                              arguments[3]};
    for (Py_ssize_t i = 0; i < PyList_Size(arguments[0]); i++) {
        PyObject *row = PyObject_GetItem(PyList_GetItem(arguments[0], i), arguments[1]);
        bool is_absent =
            !row && (PyErr_ExceptionMatches(PyExc_LookupError) || PyErr_ExceptionMatches(PyExc_TypeError));
        if (is_absent)
            PyErr_Clear();
        bool is_added = is_absent || (row && add_value(&hashing, row, 0));
        Py_XDECREF(row);
        if (!is_added)
            return NULL;
    }
    if (!hashing.digest && !add_value(&hashing, arguments[1], 0))
        return NULL;
    return PyLong_FromUnsignedLongLong(hashing.digest | 1);
}

PyMethodDef row_digest_calls[] = {{"row_digest", METHOD(row_digest), METH_FASTCALL, NULL}, {0}};
