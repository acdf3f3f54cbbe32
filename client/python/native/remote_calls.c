/* The module's functions on a remote. client/include/sharing.h says what each does. */

#include "native.h"
#include "publisher.h"
#include "sharing.h"

static PyObject *remote_only_traced(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    sharing_take_only_traced(self->dataset);
    Py_RETURN_NONE;
}

static PyObject *remote_look(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    return none_or_raise(WITHOUT_GIL(sharing_look(self->dataset)));
}

static PyObject *remote_look_once(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int once;
    return PyArg_ParseTuple(arguments, "p", &once) ? PyBool_FromLong(sharing_look_once(once)) : NULL;
}

static PyObject *remote_version(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    unsigned long long kept = 0;
    if (!PyArg_ParseTuple(arguments, "O!|K", dataset_type, &self, &kept))
        return NULL;
    if (kept)
        sharing_keep_version(self->dataset, kept);
    return PyLong_FromUnsignedLongLong(sharing_version(self->dataset));
}

static PyObject *remote_renew(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    return none_or_raise(WITHOUT_GIL(sharing_renew(self->dataset)));
}

static pc_status push_all(DatasetObject *self, int replaces, int prunes, int overwrites, uint64_t *records) {
    TRY(pc_dataset_attach(self->dataset));
    SCOPED_PUBLISHER publisher;
    TRY(publisher_init(&publisher, ((CacheObject *)self->cache)->cache, self->dataset, NULL, NULL));
    publisher.push.replaces = replaces;
    publisher.push.prunes = prunes;
    publisher.push.corrects = overwrites;
    TRY(sharing_push(self->dataset, &publisher.push));
    *records = publisher.push.transfer.records;
    return PC_OK;
}

static PyObject *remote_push(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    int replaces, prunes, overwrites;
    if (!PyArg_ParseTuple(arguments, "O!ppp", dataset_type, &self, &replaces, &prunes, &overwrites))
        return NULL;
    uint64_t records = 0;
    pc_status status = WITHOUT_GIL(push_all(self, replaces, prunes, overwrites, &records));
    return status == PC_OK ? PyLong_FromUnsignedLongLong(records) : raise_status(status);
}

static PyObject *remote_pull(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    struct transfer transfer = {0};
    pc_status status = WITHOUT_GIL(sharing_pull(self->dataset, &transfer));
    return status == PC_OK ? PyLong_FromUnsignedLongLong(transfer.records) : raise_status(status);
}

static PyObject *retract(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, key_list_type, &keys))
        return NULL;
    return none_or_raise(WITHOUT_GIL(sharing_retract(self->dataset, keys->list, false)));
}

/* ---- A layout and a hold are capsules, whose context keeps alive what they were made from ---- */

#define LAYOUT "phonocache.layout"
#define HOLD "phonocache.hold"

static void free_layout(PyObject *capsule) {
    layout_free(PyCapsule_GetPointer(capsule, LAYOUT));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static void free_hold(PyObject *capsule) {
    struct hold *hold = PyCapsule_GetPointer(capsule, HOLD);
    Py_BEGIN_ALLOW_THREADS
    hold_free(hold);
    Py_END_ALLOW_THREADS
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *wrap(void *made, const char *name, PyCapsule_Destructor destructor, PyObject *arguments) {
    PyObject *capsule = PyCapsule_New(made, name, destructor);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(arguments));
    return capsule;
}

static PyObject *layout_open(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    unsigned long long commit;
    if (!PyArg_ParseTuple(arguments, "O!K", dataset_type, &self, &commit))
        return NULL;
    struct layout *layout;
    struct layout_facts facts;
    pc_status status = WITHOUT_GIL(layout_new(self->dataset, commit, &layout, &facts));
    if (!layout)
        return none_or_raise(status);
    PyObject *sizes = PyArray_SimpleNew(2, ((npy_intp[]){2, (npy_intp)facts.shard_count}), NPY_INT64);
    int64_t *records = sizes ? PyArray_DATA((PyArrayObject *)sizes) : NULL;
    for (size_t i = 0; records && i < facts.shard_count; i++)
        layout_shard(layout, i, &records[i], &records[facts.shard_count + i]);
    return Py_BuildValue("NKKKKN", wrap(layout, LAYOUT, free_layout, arguments),
                         (unsigned long long)facts.commit, (unsigned long long)facts.digest,
                         (unsigned long long)facts.room, (unsigned long long)facts.own_records, sizes);
}

static PyObject *layout_keys(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    const char *shards;
    Py_ssize_t size;
    KeyListObject *keys;
    struct layout *layout;
    if (!PyArg_ParseTuple(arguments, "Oy#O!", &capsule, &shards, &size, key_list_type, &keys) ||
        !(layout = PyCapsule_GetPointer(capsule, LAYOUT)))
        return NULL;
    return none_or_raise(WITHOUT_GIL(
        layout_add_keys(layout, (const int64_t *)shards, (size_t)size / sizeof(int64_t), keys->list)));
}

static PyObject *layout_places(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    KeyListObject *keys;
    struct layout *layout;
    if (!PyArg_ParseTuple(arguments, "OO!", &capsule, key_list_type, &keys) ||
        !(layout = PyCapsule_GetPointer(capsule, LAYOUT)))
        return NULL;
    PyObject *shards = PyArray_SimpleNew(1, &(npy_intp){(npy_intp)pc_key_list_count(keys->list)}, NPY_INT32);
    if (!shards)
        return NULL;
    pc_status status = WITHOUT_GIL(layout_locate(layout, keys->list, PyArray_DATA((PyArrayObject *)shards)));
    if (!succeeded(status))
        Py_CLEAR(shards);
    return shards;
}

static PyObject *hold_open(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    KeyListObject *keys;
    struct hold *hold;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, key_list_type, &keys) ||
        !succeeded(hold_new(self->dataset, keys->list, &hold)))
        return NULL;
    return wrap(hold, HOLD, free_hold, arguments);
}

static PyObject *hold_await(PyObject *Py_UNUSED(module), PyObject *capsule) {
    struct hold *hold = PyCapsule_GetPointer(capsule, HOLD);
    if (!hold)
        return NULL;
    return none_or_raise(WITHOUT_GIL(hold_wait(hold)));
}

PyMethodDef remote_calls[] = {CALL(remote_only_traced),
                              CALL(remote_look),
                              CALL(remote_look_once),
                              CALL(remote_version),
                              CALL(remote_renew),
                              CALL(remote_push),
                              CALL(remote_pull),
                              CALL(retract),
                              CALL(layout_open),
                              CALL(layout_keys),
                              CALL(layout_places),
                              CALL(hold_open),
                              {"hold_await", hold_await, METH_O, NULL},
                              {0}};
