#include "remote_calls.h"

#include "arguments.h"
#include "from_record.h"
#include "hooks.h"
#include "publisher.h"

static PyObject *remote_list(PyObject *module, PyObject *arguments) {
    (void)module;
    CacheObject *cache;
    const char *address;
    if (!PyArg_ParseTuple(arguments, "O!z", cache_type, &cache, &address))
        return NULL;
    json_t *variants;
    pc_status status;
    WITHOUT_GIL(status = sharing_list(cache->cache, address, true, &variants));
    if (status != PC_OK)
        return raise_status(status);
    char *text = json_dumps(variants, JSON_COMPACT);
    PyObject *listed = text ? PyUnicode_FromString(text) : PyErr_NoMemory();
    free(text);
    json_decref(variants);
    return listed;
}

static PyObject *remote_limit(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    int reads, computes;
    if (!PyArg_ParseTuple(arguments, "O!ii", dataset_type, &self, &reads, &computes))
        return NULL;
    sharing_limit(self->dataset, (enum reach)reads, (enum reach)computes);
    Py_RETURN_NONE;
}

static PyObject *remote_ignore(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    sharing_keep_local(self->dataset);
    Py_RETURN_NONE;
}

static PyObject *remote_expect(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    const char *firm;
    if (!PyArg_ParseTuple(arguments, "O!z", dataset_type, &self, &firm))
        return NULL;
    json_t *evidence = json_pack("{s:s?}", "firm", firm);
    if (!evidence)
        return PyErr_NoMemory();
    sharing_expect(self->dataset, evidence);
    json_decref(evidence);
    Py_RETURN_NONE;
}

static PyObject *remote_version(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    unsigned long long kept = 0;
    if (!PyArg_ParseTuple(arguments, "O!|K", dataset_type, &self, &kept))
        return NULL;
    if (kept)
        sharing_keep_version(self->dataset, kept);
    return PyLong_FromUnsignedLongLong(sharing_version(self->dataset));
}

static PyObject *remote_renew(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = sharing_renew(self->dataset));
    return none_or_raise(status);
}

static PyObject *remote_get(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    PyObject *key, *given;
    int wants_value;
    pc_source source;
    pc_query query;
    if (!PyArg_ParseTuple(arguments, "O!OOp", dataset_type, &self, &key, &given, &wants_value) ||
        !make_query(self, key, given, &source, &query, NULL))
        return NULL;
    struct buffer note = {0};
    pc_record *record = NULL;
    pc_status status;
    WITHOUT_GIL(status = sharing_get(self->dataset, query, wants_value ? &record : NULL, &note));
    PyObject *found =
        status == PC_OK
            ? Py_BuildValue("y#N", note.size ? (const char *)note.data : "", (Py_ssize_t)note.size,
                            record ? object_from_record(record) : Py_NewRef(Py_None))
            : none_or_raise(status == PC_MISS || status == PC_NO_DATASET ? PC_OK : status);
    buffer_fini(&note);
    return found;
}

static pc_status push_all(DatasetObject *self, int replaces, int prunes, int overwrites, uint64_t *records) {
    struct publisher publisher = {0};
    pc_status status = pc_dataset_attach(self->dataset);
    if (status == PC_OK)
        status = publisher_init(&publisher, ((CacheObject *)self->cache)->cache, self->dataset, NULL, NULL);
    publisher.push.replaces = replaces;
    publisher.push.prunes = prunes;
    publisher.push.corrects = overwrites;
    if (status == PC_OK)
        status = sharing_push(self->dataset, &publisher.push);
    *records = publisher.push.transfer.records;
    publisher_fini(&publisher);
    return status;
}

static PyObject *remote_push(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    int replaces, prunes, overwrites;
    if (!PyArg_ParseTuple(arguments, "O!ppp", dataset_type, &self, &replaces, &prunes, &overwrites))
        return NULL;
    uint64_t records;
    pc_status status;
    WITHOUT_GIL(status = push_all(self, replaces, prunes, overwrites, &records));
    return status == PC_OK ? PyLong_FromUnsignedLongLong(records) : raise_status(status);
}

static PyObject *remote_pull(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    struct transfer transfer = {0};
    pc_status status;
    WITHOUT_GIL(status = sharing_pull(self->dataset, &transfer));
    return status == PC_OK ? PyLong_FromUnsignedLongLong(transfer.records) : raise_status(status);
}

#define CALL(name) {#name, name, METH_VARARGS, NULL}

PyMethodDef remote_calls[] = {
    CALL(remote_list),  CALL(remote_limit), CALL(remote_ignore), CALL(remote_expect), CALL(remote_version),
    CALL(remote_renew), CALL(remote_get),   CALL(remote_push),   CALL(remote_pull),   {0}};
