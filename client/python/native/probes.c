#include "probes.h"

static int is_sought(PyObject *found, void *sought) {
    return found == sought;
}

static PyObject *code_name;
static PyTypeObject *function_type;

bool probes_init(void) {
    PyObject *types = PyImport_ImportModule("types");
    function_type = types ? (PyTypeObject *)PyObject_GetAttrString(types, "FunctionType") : NULL;
    Py_XDECREF(types);
    return function_type && (code_name = PyUnicode_InternFromString("__code__"));
}

bool attribute_is(PyObject *owner, PyObject *name, PyObject *sought) {
    /* To take a function's code would call each audit hook. The collector is told of it without that. */
    if (name == code_name && Py_TYPE(owner) == function_type)
        return ((traverseproc)PyType_GetSlot(function_type, Py_tp_traverse))(owner, is_sought, sought);
    PyObject *found = PyObject_GetAttr(owner, name);
    if (!found)
        PyErr_Clear();
    Py_XDECREF(found);
    return found == sought;
}

static bool slot_holds(PyObject *slot, PyObject *probes) {
    PyObject *owner = PyTuple_GetItem(slot, 0);
    PyObject *key = PyTuple_GetItem(slot, 1);
    PyObject *seen = PyTuple_GetItem(slot, 2);
    if (key == code_name && attribute_is(owner, key, seen))
        return true;
    PyObject *found =
        PyDict_Check(owner) ? Py_XNewRef(PyDict_GetItemWithError(owner, key)) : PyObject_GetAttr(owner, key);
    if (!found) {
        PyErr_Clear();
        return seen == PyTuple_GetItem(probes, 3);
    }
    /* A tensor's version is a new object each time. */
    bool holds = found == seen || (PyLong_CheckExact(found) && PyLong_CheckExact(seen) &&
                                   PyObject_RichCompareBool(found, seen, Py_EQ) == 1);
    Py_DECREF(found);
    return holds;
}

static bool sample_holds(PyObject *list, PyObject *seen) {
    Py_ssize_t size = PyLong_AsSsize_t(PyList_GetItem(seen, 0)), count = Py_SIZE(seen) - 1;
    bool holds = Py_SIZE(list) == size;
    for (Py_ssize_t i = 0; holds && i < count; i++)
        holds = PyList_GetItem(list, i * (size / count)) == PyList_GetItem(seen, i + 1);
    return holds;
}

static bool contents_hold(PyObject *container, PyObject *seen) {
    if (PyLong_CheckExact(seen))
        return PyObject_Size(container) == PyLong_AsSsize_t(seen);
    if (PyList_CheckExact(seen))
        return sample_holds(container, seen);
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

static bool look_holds(PyObject *look, PyObject *seen) {
    PyObject *found = PyObject_CallNoArgs(look);
    bool holds = found && PyObject_RichCompareBool(found, seen, Py_EQ) == 1;
    Py_XDECREF(found);
    return holds;
}

bool probes_hold(PyObject *probes) {
    bool holds = true;
    for (Py_ssize_t kind = 0; holds && kind < 3; kind++) {
        PyObject *list = PyTuple_GetItem(probes, kind);
        /* A look may run Python code, in which another thread may change the list. */
        for (Py_ssize_t i = 0; holds && i < Py_SIZE(list); i++) {
            PyObject *probe = Py_NewRef(PyList_GetItem(list, i));
            holds = kind == 0 ? slot_holds(probe, probes)
                              : (kind == 1 ? contents_hold : look_holds)(PyTuple_GetItem(probe, 0),
                                                                         PyTuple_GetItem(probe, 1));
            Py_DECREF(probe);
        }
    }
    return holds;
}

static PyObject *probes_unchanged(PyObject *Py_UNUSED(module), PyObject *probes) {
    bool holds = probes_hold(probes);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(holds);
}

PyMethodDef probe_calls[] = {{"unchanged", probes_unchanged, METH_O, NULL}, {0}};
