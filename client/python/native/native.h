/* What the extension's files share. It keeps to the limited API, so one build serves Python 3.10 and later.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL phonocache_numpy_api
#ifndef NATIVE_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "bytes.h"
#include "scoped_handles.h"

/* Gives the result of a library call that may block, which it runs without the GIL. */
#define WITHOUT_GIL(call) \
    __extension__({ \
        PyThreadState *saved_thread = PyEval_SaveThread(); \
        __auto_type call_result = (call); \
        PyEval_RestoreThread(saved_thread); \
        call_result; \
    })

static inline void release_reference(PyObject **object) {
    Py_XDECREF(*object);
}

#define SCOPED_OBJECT SCOPED(release_reference) PyObject

static inline PyObject *bytes_of(struct slice slice) {
    return PyBytes_FromStringAndSize((const char *)slice.data, (Py_ssize_t)slice.size);
}

static inline PyObject *bytes_of_source(pc_source source) {
    return bytes_of(slice_of(source.digest, sizeof source.digest));
}

/* For "y#" or "s#" in the format of PyArg_ParseTuple(). */
#define INTO(slice) (const char **)&(slice).data, (Py_ssize_t *)&(slice).size

/* Methods take their arguments in several ways, and the table of methods has one type for all. */
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* The end of every tp_dealloc. */
static inline void release_object(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

typedef struct {
    PyObject_HEAD
    PyObject *owner; /* a capsule that frees it, and that twins share */
    pc_cache *cache;
} CacheObject;

typedef struct {
    PyObject_HEAD
    PyObject *cache; /* keeps the pc_cache alive */
    pc_dataset *dataset;
    PyObject *expected; /* a list of the functions that get_or_compute was last given */
    PyObject *watch;    /* what Checker.watch() has lent to the handle, or NULL */
    PyObject *other;    /* see dataset_turn_to_own(); or NULL */
    bool has_written;
} DatasetObject;

/* Before a write. A handle that reads a variant by its settings goes back to the one with its own config. */
void dataset_turn_to_own(DatasetObject *self);
/* Gives the handle the other's variant to read, until then. */
void dataset_read_from(DatasetObject *self, PyObject *other);

typedef struct {
    PyObject_HEAD
    pc_key_list *list;
} KeyListObject;

/* False with an exception set. */
bool import_numpy(void);

/* module.c gathers the types and the functions. */
extern PyType_Spec cache_spec, checker_spec, dataset_spec, keys_spec, key_list_spec, manifest_spec,
    reader_spec, round_spec;
extern PyMethodDef build_calls[], hosting_calls[], migration_calls[], order_calls[], probe_calls[],
    reader_calls[], remote_calls[], row_digest_calls[], trace_calls[];
extern PyTypeObject *cache_type, *checker_type, *dataset_type, *keys_type, *key_list_type, *round_type;

/* For such a table: a function with positional arguments. _native.pyi describes them. */
#define CALL(name) {#name, name, METH_VARARGS, NULL}

/* ---- Hooks: the functions that phonocache._hooks lends to the extension ---- */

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

/* ---- Errors ---- */

/* An exception that is set aside. All NULL for none. */
struct raised {
    PyObject *type, *value, *traceback;
};

static inline struct raised take_raised(void) {
    struct raised raised;
    PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
    return raised;
}

/* It takes the place of any other. */
static inline void restore_raised(struct raised raised) {
    PyErr_Restore(raised.type, raised.value, raised.traceback);
}

static inline void drop_raised(struct raised raised) {
    Py_XDECREF(raised.type);
    Py_XDECREF(raised.value);
    Py_XDECREF(raised.traceback);
}

/* After a hook that the library has called, and that can take no exception from it: drops the hook's, and
 * restores the one that was set before. */
void end_quiet_hook(struct raised earlier);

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
