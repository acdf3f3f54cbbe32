/* For _follow/migration. */
#include "checker_type.h"
#include "migration.h"
#include "queries.h"
#include "traces.h"
#include "values.h"
#include "variants.h"

static PyObject *list_variants(PyObject *Py_UNUSED(module), PyObject *arguments) {
    CacheObject *self;
    const char *name;
    int with_remote;
    if (!PyArg_ParseTuple(arguments, "O!sp", cache_type, &self, &name, &with_remote))
        return NULL;
    json_auto_t *entries = NULL;
    return succeeded(WITHOUT_GIL(with_remote ? variants_list(self->cache, name, false, &entries)
                                             : variants_describe(self->cache, name, NULL, false, &entries)))
               ? text_of_json(entries)
               : NULL;
}

static PyObject *with_lock(PyObject *Py_UNUSED(module), PyObject *arguments) {
    CacheObject *self;
    const char *name;
    PyObject *work;
    if (!PyArg_ParseTuple(arguments, "O!sO", cache_type, &self, &name, &work))
        return NULL;
    HELD_LOCK *lock = NULL;
    pc_status status = WITHOUT_GIL(cache_lock(self->cache, name, 0, &lock));
    return succeeded(status) ? PyObject_CallNoArgs(work) : NULL;
}

static PyObject *refuse_variant(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    CheckerObject *checker;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, checker_type, &checker))
        return NULL;
    return none_or_raise(WITHOUT_GIL(migration_refuse(self->dataset, &checker->function)));
}

static PyObject *untraced_record(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    PyObject *key, *given;
    pc_source source;
    pc_query query;
    if (!PyArg_ParseTuple(arguments, "O!OO", dataset_type, &self, &key, &given) ||
        !make_query(self, key, given, &source, &query, NULL))
        return NULL;
    SCOPED_BUFFER note = {0};
    pc_record *record = NULL;
    pc_status status = WITHOUT_GIL(migration_record(self->dataset, query, &record, &note));
    if (status != PC_OK)
        return status == PC_MISS ? Py_NewRef(Py_None) : raise_status(status);
    return Py_BuildValue("NN", object_from_record(record), bytes_of(buffer_slice(&note)));
}

PyMethodDef migration_calls[] = {
    CALL(list_variants), CALL(with_lock), CALL(refuse_variant), CALL(untraced_record), {0},
};
