#include "hooks.h"

struct hooks hooks;

static bool take_hook(PyObject *keywords, const char *name, PyObject **hook) {
    PyObject *given = keywords ? PyDict_GetItemString(keywords, name) : NULL;
    if (given)
        *hook = Py_NewRef(given);
    else
        PyErr_Format(PyExc_TypeError, "set_hooks() needs the argument '%s'", name);
    return given != NULL;
}

PyObject *set_hooks(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    (void)arguments;
    bool taken = true;
#define X(name) taken = taken && take_hook(keywords, #name, &hooks.name);
    HOOKS(X)
#undef X
    return taken ? Py_NewRef(Py_None) : NULL;
}

PyObject *raise_message(pc_status status, PyObject *message) {
    PyObject *error = message ? PyObject_CallFunction(hooks.error_for, "iN", status, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *raise_status(pc_status status) {
    const char *text = pc_last_error();
    return PyErr_Occurred()
               ? NULL
               : raise_message(status, PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"));
}
