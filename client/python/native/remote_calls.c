#include "remote_calls.h"

#include "hooks.h"
#include "publisher.h"

static PyObject *remote_only_traced(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    sharing_take_only_traced(self->dataset);
    Py_RETURN_NONE;
}

static PyObject *remote_look(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = sharing_look(self->dataset));
    return none_or_raise(status);
}

static PyObject *remote_look_once(PyObject *module, PyObject *arguments) {
    (void)module;
    int once;
    return PyArg_ParseTuple(arguments, "p", &once) ? PyBool_FromLong(sharing_look_once(once)) : NULL;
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

static PyObject *retract(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, key_list_type, &keys))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = sharing_retract(self->dataset, keys->list, false));
    return none_or_raise(status);
}

#define CALL(name) {#name, name, METH_VARARGS, NULL}

PyMethodDef remote_calls[] = {CALL(remote_only_traced), CALL(remote_look),  CALL(remote_look_once),
                              CALL(remote_version),     CALL(remote_renew), CALL(remote_push),
                              CALL(remote_pull),        CALL(retract),      {0}};
