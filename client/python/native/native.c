#define NATIVE_IMPORTS_NUMPY
#include "native.h"

struct hooks hooks;
PyTypeObject *cache_type, *checker_type, *dataset_type, *keys_type, *key_list_type, *round_type;

bool import_numpy(void) {
    import_array1(false);
    return true;
}

static bool take_hook(PyObject *keywords, const char *name, PyObject **hook) {
    PyObject *given = keywords ? PyDict_GetItemString(keywords, name) : NULL;
    if (given)
        *hook = Py_NewRef(given);
    else
        PyErr_Format(PyExc_TypeError, "set_hooks() needs the argument '%s'", name);
    return given != NULL;
}

PyObject *set_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments), PyObject *keywords) {
    bool taken = true;
#define X(name) taken = taken && take_hook(keywords, #name, &hooks.name);
    HOOKS(X)
#undef X
    return taken ? Py_NewRef(Py_None) : NULL;
}

void end_quiet_hook(struct raised earlier) {
    /* Ctrl-C may have been noticed inside the hook, and must not be lost there. */
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    restore_raised(earlier);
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

/* Other threads may be using either, so both live as long as the handle. */
static void swap(DatasetObject *self) {
    DatasetObject *other = (DatasetObject *)self->other;
    pc_dataset *own = self->dataset;
    self->dataset = other->dataset;
    other->dataset = own;
}

void dataset_read_from(DatasetObject *self, PyObject *other) {
    if (!self->other && !self->has_written) {
        self->other = Py_NewRef(other);
        swap(self);
    }
}

void dataset_turn_to_own(DatasetObject *self) {
    if (self->other && !self->has_written)
        swap(self);
    self->has_written = true;
}
