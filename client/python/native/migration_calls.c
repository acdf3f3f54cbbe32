#include "migration_calls.h"

#include "arguments.h"
#include "checker_type.h"
#include "from_record.h"
#include "hooks.h"
#include "migration.h"
#include "traces.h"
#include "variants.h"

static PyObject *list_variants(PyObject *module, PyObject *arguments) {
    (void)module;
    CacheObject *self;
    const char *name;
    int with_remote;
    if (!PyArg_ParseTuple(arguments, "O!sp", cache_type, &self, &name, &with_remote))
        return NULL;
    json_auto_t *entries = NULL;
    pc_status status;
    WITHOUT_GIL(status = with_remote ? variants_list(self->cache, name, false, &entries)
                                     : variants_describe(self->cache, name, NULL, false, &entries));
    return succeeded(status) ? text_of_json(entries) : NULL;
}

static PyObject *with_lock(PyObject *module, PyObject *arguments) {
    (void)module;
    CacheObject *self;
    const char *name;
    PyObject *work;
    if (!PyArg_ParseTuple(arguments, "O!sO", cache_type, &self, &name, &work))
        return NULL;
    struct lock *lock;
    pc_status status;
    WITHOUT_GIL(status = cache_lock(self->cache, name, 0, &lock));
    PyObject *result = succeeded(status) ? PyObject_CallNoArgs(work) : NULL;
    cache_unlock(lock);
    return result;
}

static PyObject *refuse_variant(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    CheckerObject *checker;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, checker_type, &checker))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = migration_refuse(self->dataset, &checker->function));
    return none_or_raise(status);
}

static PyObject *untraced_record(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    PyObject *key, *given;
    pc_source source;
    pc_query query;
    if (!PyArg_ParseTuple(arguments, "O!OO", dataset_type, &self, &key, &given) ||
        !make_query(self, key, given, &source, &query, NULL))
        return NULL;
    struct buffer note = {0};
    pc_record *record = NULL;
    pc_status status;
    WITHOUT_GIL(status = migration_record(self->dataset, query, &record, &note));
    PyObject *found = status == PC_OK
                          ? Py_BuildValue("Ny#", object_from_record(record),
                                          note.size ? (const char *)note.data : "", (Py_ssize_t)note.size)
                          : none_or_raise(status == PC_MISS ? PC_OK : status);
    buffer_fini(&note);
    return found;
}

PyMethodDef migration_calls[] = {
    {"list_variants", list_variants, METH_VARARGS, "Those of a name, with their evidence, as JSON."},
    {"with_lock", with_lock, METH_VARARGS, "Call a function under one of the daemon's named locks."},
    {"refuse_variant", refuse_variant, METH_VARARGS, "Have a checker's function get another variant."},
    {"untraced_record", untraced_record, METH_VARARGS, "Its value and the remote's note of it, or None."},
    {0},
};
