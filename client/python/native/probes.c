#include "probes.h"

static bool slot_holds(PyObject *slot, PyObject *absent) {
    PyObject *owner = PyTuple_GetItem(slot, 0);
    PyObject *key = PyTuple_GetItem(slot, 1);
    PyObject *seen = PyTuple_GetItem(slot, 2);
    PyObject *found =
        PyDict_Check(owner) ? Py_XNewRef(PyDict_GetItemWithError(owner, key)) : PyObject_GetAttr(owner, key);
    if (!found) {
        PyErr_Clear();
        return seen == absent;
    }
    /* A tensor's version is a new object each time. */
    bool holds = found == seen || (PyLong_CheckExact(found) && PyLong_CheckExact(seen) &&
                                   PyObject_RichCompareBool(found, seen, Py_EQ) == 1);
    Py_DECREF(found);
    return holds;
}

static bool contents_hold(PyObject *container, PyObject *seen) {
    if (PyLong_CheckExact(seen))
        return PyObject_Size(container) == PyLong_AsSsize_t(seen);
    Py_ssize_t size = PyTuple_Size(seen);
    bool is_dict = PyDict_Check(container);
    if (size != (is_dict ? 2 * PyDict_Size(container) : PyList_Size(container)))
        return false;
    PyObject *key, *value;
    for (Py_ssize_t at = 0, i = 0; is_dict && PyDict_Next(container, &at, &key, &value); i += 2)
        if (key != PyTuple_GetItem(seen, i) || value != PyTuple_GetItem(seen, i + 1))
            return false;
    for (Py_ssize_t i = 0; !is_dict && i < size; i++)
        if (PyList_GetItem(container, i) != PyTuple_GetItem(seen, i))
            return false;
    return true;
}

PyObject *probes_unchanged(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    bool holds = count == 3;
    /* A look may run Python code, in which another thread may change these lists. */
    for (Py_ssize_t i = 0; holds && i < PyList_Size(arguments[0]); i++) {
        PyObject *slot = Py_NewRef(PyList_GetItem(arguments[0], i));
        holds = slot_holds(slot, arguments[2]);
        Py_DECREF(slot);
    }
    for (Py_ssize_t i = 0; holds && i < PyList_Size(arguments[1]); i++) {
        PyObject *pair = Py_NewRef(PyList_GetItem(arguments[1], i));
        holds = contents_hold(PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1));
        Py_DECREF(pair);
    }
    return PyErr_Occurred() ? NULL : PyBool_FromLong(holds);
}
