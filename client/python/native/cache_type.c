/* _native.Cache, the base of phonocache.Cache. */
#include "builds.h"
#include "daemon_view.h"
#include "succession.h"
#include "values.h"

/* Lets Python's signal handlers run during a wait. An exception stays set for raise_status() to find. */
static bool interrupted(void *Py_UNUSED(unused)) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(gil);
    return raised;
}

static void log_warning(void *Py_UNUSED(unused), const char *message) {
    PyGILState_STATE gil = PyGILState_Ensure();
    struct raised pending = take_raised();
    Py_XDECREF(PyObject_CallFunction(hooks.log, "s", message));
    end_quiet_hook(pending);
    PyGILState_Release(gil);
}

static bool optional_path(PyObject *bytes, const char **path) {
    char *text = NULL;
    bool fine = bytes == Py_None || PyBytes_AsStringAndSize(bytes, &text, NULL) == 0;
    *path = text;
    return fine;
}

static void free_cache(PyObject *capsule) {
    pc_cache_free(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *cache_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    pc_options options = {.size = sizeof options, .interrupted = interrupted, .log = log_warning};
    PyObject *paths[5];
    int direct;
    if (!PyArg_ParseTuple(arguments, "OOOdpOO", &paths[0], &paths[1], &paths[2], &options.timeout, &direct,
                          &paths[3], &paths[4]) ||
        !optional_path(paths[3], &options.remote) || !optional_path(paths[4], &options.python_program) ||
        !optional_path(paths[0], &options.socket_path) || !optional_path(paths[1], &options.directory) ||
        !optional_path(paths[2], &options.daemon_program))
        return NULL;
    options.no_direct = !direct;
    CacheObject *self = (CacheObject *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    pc_status status = pc_cache_new(&options, &self->cache);
    if (status == PC_OK && (self->owner = PyCapsule_New(self->cache, NULL, free_cache)))
        return (PyObject *)self;
    pc_cache_free(self->cache);
    Py_DECREF(self);
    return raise_status(status);
}

static void cache_dealloc(CacheObject *self) {
    Py_XDECREF(self->owner);
    release_object((PyObject *)self);
}

static PyObject *cache_share(CacheObject *self, PyObject *Py_UNUSED(unused)) {
    CacheObject *twin = (CacheObject *)PyType_GenericAlloc(Py_TYPE((PyObject *)self), 0);
    if (twin) {
        twin->owner = Py_NewRef(self->owner);
        twin->cache = self->cache;
    }
    return (PyObject *)twin;
}

static PyObject *cache_ping(CacheObject *self, PyObject *Py_UNUSED(unused)) {
    return none_or_raise(WITHOUT_GIL(pc_cache_ping(self->cache)));
}

static pc_status gather_status(pc_cache *cache, bool checks, json_t **status) {
    TRY(view_status_patiently(cache, status));
    TRY(view_add_remote(cache, *status, NULL));
    if (!checks)
        return PC_OK;
    TRY(succession_mark_current(cache, *status));
    return builds_report(cache, *status, STATUS_CHECKED_ROWS);
}

static PyObject *cache_status(CacheObject *self, PyObject *checks) {
    json_auto_t *json = NULL;
    return succeeded(WITHOUT_GIL(gather_status(self->cache, checks == Py_True, &json))) ? text_of_json(json)
                                                                                        : NULL;
}

static PyObject *cache_configure(CacheObject *self, PyObject *arguments) {
    const char *setting;
    const char *value;
    if (!PyArg_ParseTuple(arguments, "sz", &setting, &value))
        return NULL;
    return none_or_raise(WITHOUT_GIL(pc_cache_configure(self->cache, setting, value)));
}

static PyObject *cache_paths(CacheObject *self, PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("yyy", pc_cache_socket(self->cache), pc_cache_directory(self->cache),
                         pc_cache_remote(self->cache));
}

static PyObject *cache_file_digest(CacheObject *self, PyObject *path) {
    PyObject *bytes;
    if (!PyUnicode_FSConverter(path, (void *)&bytes))
        return NULL;
    const char *text = PyBytes_AsString(bytes);
    pc_source source;
    pc_status status = WITHOUT_GIL((errno = 0, pc_source_of_file(self->cache, text, &source)));
    int cause = errno;
    Py_DECREF(bytes);
    if (status == PC_OK)
        return bytes_of_source(source);
    errno = cause;
    bool unreadable = cause && cause != EINVAL && !PyErr_Occurred();
    return unreadable ? PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path) : raise_status(status);
}

static PyObject *cache_private_name(CacheObject *self, PyObject *Py_UNUSED(unused)) {
    char name[PC_PRIVATE_NAME_SIZE];
    pc_status status = WITHOUT_GIL(pc_cache_private_name(self->cache, name));
    return status == PC_INTERRUPTED ? raise_status(status) : PyUnicode_FromString(name);
}

static PyMethodDef methods[] = {
    {"_private_name", METHOD(cache_private_name), METH_NOARGS, NULL},
    {"_file_digest", METHOD(cache_file_digest), METH_O, NULL},
    {"_share", METHOD(cache_share), METH_NOARGS, NULL},
    {"_ping", METHOD(cache_ping), METH_NOARGS, NULL},
    {"_status", METHOD(cache_status), METH_O, NULL},
    {"_configure", METHOD(cache_configure), METH_VARARGS, NULL},
    {"_paths", METHOD(cache_paths), METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, cache_new}, {Py_tp_dealloc, cache_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec cache_spec = {"phonocache._native.Cache", sizeof(CacheObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
