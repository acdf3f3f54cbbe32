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
    X(sources_in_order) X(get_or_compute) X(get_or_compute_many) X(note_read) X(log) X(traces)

struct hooks {
#define X(name) PyObject *name;
    HOOKS(X)
#undef X
};

extern struct hooks hooks;

/* `traces` is no function, but the list of the computations that are running. */
static inline bool is_tracing(void) {
    return Py_SIZE(hooks.traces) > 0;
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
