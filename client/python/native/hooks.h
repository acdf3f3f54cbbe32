/* The functions that phonocache._hooks lends to the extension, and raising errors through them. */
#pragma once

#include "native.h"

#define HOOKS(X) \
    X(error_for) \
    X(as_array) \
    X(restore_array) \
    X(integer_to_bytes) \
    X(integer_from_bytes) \
    X(resolve_source) \
    X(sources_in_order) \
    X(get_or_compute) \
    X(get_or_compute_many) X(note_read) X(read_definitions) X(log) X(traces) X(keepers) X(is_in_keeper)

struct hooks {
#define X(name) PyObject *name;
    HOOKS(X)
#undef X
};

extern struct hooks hooks;

/* `traces` and `keepers` are no functions, but lists: of the computations that are running, and of the code
 * that may keep a record for a later one. */
static inline bool is_tracing(void) {
    if (Py_SIZE(hooks.traces) > 0 || Py_SIZE(hooks.keepers) == 0)
        return Py_SIZE(hooks.traces) > 0;
    PyObject *is_kept = PyObject_CallNoArgs(hooks.is_in_keeper);
    Py_XDECREF(is_kept);
    return is_kept != Py_False;
}

/* Takes each hook as a keyword argument. The package calls this as it is imported. */
PyObject *set_hooks(PyObject *module, PyObject *arguments, PyObject *keywords);

/* Raises the exception for a failed library call, unless one is set already, as after Ctrl-C. Returns NULL.
 */
PyObject *raise_status(pc_status status);
/* Raises the exception for `status` with `message`, which it releases. Returns NULL. */
PyObject *raise_message(pc_status status, PyObject *message);

static inline PyObject *none_or_raise(pc_status status) {
    return status == PC_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static inline bool succeeded(pc_status status) {
    return status == PC_OK || raise_status(status);
}
