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

#include "phonocache.h"

/* Runs a library call that may block, without the GIL. */
#define WITHOUT_GIL(statement) \
    do { \
        PyThreadState *saved_thread = PyEval_SaveThread(); \
        statement; \
        PyEval_RestoreThread(saved_thread); \
    } while (0)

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
    PyObject *other;    /* see build_calls.c; or NULL */
    bool has_written;
} DatasetObject;

typedef struct {
    PyObject_HEAD
    pc_key_list *list;
} KeyListObject;

extern PyType_Spec cache_spec, dataset_spec, keys_spec, key_list_spec, reader_spec, manifest_spec;
extern PyMethodDef order_calls[];
extern PyTypeObject *cache_type, *dataset_type, *keys_type, *key_list_type;
