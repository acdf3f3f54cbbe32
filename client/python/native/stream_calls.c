/* A layout and a hold are capsules, whose context keeps alive what they were made from. */
#include "hooks.h"
#include "remote_calls.h"
#include "sharing.h"

#define LAYOUT "phonocache.layout"
#define HOLD "phonocache.hold"

static void free_layout(PyObject *capsule) {
    layout_free(PyCapsule_GetPointer(capsule, LAYOUT));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static void free_hold(PyObject *capsule) {
    struct hold *hold = PyCapsule_GetPointer(capsule, HOLD);
    WITHOUT_GIL(hold_free(hold));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *wrap(void *made, const char *name, PyCapsule_Destructor destructor, PyObject *arguments) {
    PyObject *capsule = PyCapsule_New(made, name, destructor);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(arguments));
    return capsule;
}

static PyObject *layout_open(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    unsigned long long commit;
    if (!PyArg_ParseTuple(arguments, "O!K", dataset_type, &self, &commit))
        return NULL;
    struct layout *layout;
    struct layout_facts facts;
    pc_status status;
    WITHOUT_GIL(status = layout_new(self->dataset, commit, &layout, &facts));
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

static PyObject *layout_keys(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    const char *shards;
    Py_ssize_t size;
    KeyListObject *keys;
    struct layout *layout;
    if (!PyArg_ParseTuple(arguments, "Oy#O!", &capsule, &shards, &size, key_list_type, &keys) ||
        !(layout = PyCapsule_GetPointer(capsule, LAYOUT)))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = layout_add_keys(layout, (const int64_t *)shards, (size_t)size / sizeof(int64_t),
                                         keys->list));
    return none_or_raise(status);
}

static PyObject *layout_places(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    KeyListObject *keys;
    struct layout *layout;
    if (!PyArg_ParseTuple(arguments, "OO!", &capsule, key_list_type, &keys) ||
        !(layout = PyCapsule_GetPointer(capsule, LAYOUT)))
        return NULL;
    PyObject *shards = PyArray_SimpleNew(1, &(npy_intp){(npy_intp)pc_key_list_count(keys->list)}, NPY_INT32);
    if (!shards)
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = layout_locate(layout, keys->list, PyArray_DATA((PyArrayObject *)shards)));
    if (!succeeded(status))
        Py_CLEAR(shards);
    return shards;
}

static PyObject *hold_open(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    KeyListObject *keys;
    struct hold *hold;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, key_list_type, &keys) ||
        !succeeded(hold_new(self->dataset, keys->list, &hold)))
        return NULL;
    return wrap(hold, HOLD, free_hold, arguments);
}

static PyObject *hold_await(PyObject *module, PyObject *capsule) {
    (void)module;
    struct hold *hold = PyCapsule_GetPointer(capsule, HOLD);
    if (!hold)
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = hold_wait(hold));
    return none_or_raise(status);
}

PyMethodDef stream_calls[] = {
    {"layout_open", layout_open, METH_VARARGS, NULL},
    {"layout_keys", layout_keys, METH_VARARGS, NULL},
    {"layout_places", layout_places, METH_VARARGS, NULL},
    {"hold_open", hold_open, METH_VARARGS, NULL},
    {"hold_await", hold_await, METH_O, NULL},
    {0},
};
