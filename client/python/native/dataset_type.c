/* _native.Dataset, the base of phonocache.Dataset. */
#include "dataset_methods.h"

static PyObject *dataset_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    pc_dataset_options options = {.size = sizeof options};
    CacheObject *cache;
    const char *name;
    int shared;
    int read_only;
    if (!PyArg_ParseTuple(arguments, "O!szpp", cache_type, &cache, &name, &options.config, &shared,
                          &read_only))
        return NULL;
    options.shared = shared;
    options.read_only = read_only;
    DatasetObject *self = (DatasetObject *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->cache = Py_NewRef((PyObject *)cache);
    pc_status status = pc_dataset_new(cache->cache, name, &options, &self->dataset);
    if (status == PC_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return raise_status(status);
}

static void dataset_dealloc(DatasetObject *self) {
    pc_dataset_free(self->dataset);
    Py_XDECREF(self->cache);
    release_object((PyObject *)self);
}

static PyObject *dataset_attach(DatasetObject *self, PyObject *unused) {
    (void)unused;
    pc_status status;
    WITHOUT_GIL(status = pc_dataset_attach(self->dataset));
    return none_or_raise(status);
}

static PyObject *dataset_identity(DatasetObject *self, PyObject *unused) {
    (void)unused;
    const pc_dataset *dataset = self->dataset;
    return Py_BuildValue("szzO", pc_dataset_name(dataset), pc_dataset_fingerprint(dataset),
                         pc_dataset_config(dataset), pc_dataset_read_only(dataset) ? Py_True : Py_False);
}

#define FAST (METH_FASTCALL | METH_KEYWORDS)

static PyMethodDef methods[] = {
    {"get", METHOD(dataset_get), FAST,
     "get($self, key, default=None, source=None)\n--\n\n"
     "The key's value, or `default`. With `source`, a record from another source is a miss."},
    {"get_many", METHOD(dataset_get_many), FAST,
     "get_many($self, keys, sources=None)\n--\n\nThe values in order, with None for each miss."},
    {"put", METHOD(dataset_put), FAST,
     "put($self, key, value, source=None)\n--\n\nStore a value, and return once it is synced to disk."},
    {"clear", METHOD(dataset_clear), METH_NOARGS,
     "clear($self)\n--\n\nDrop this variant with all its records."},
    {"_put_all", METHOD(dataset_put_all), METH_O, NULL},
    {"_attach", METHOD(dataset_attach), METH_NOARGS, NULL},
    {"_identity", METHOD(dataset_identity), METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, dataset_new},
    {Py_tp_dealloc, dataset_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_iter, dataset_iterate},
    {Py_mp_subscript, dataset_subscript},
    {Py_mp_ass_subscript, dataset_assign},
    {Py_mp_length, dataset_length},
    {Py_sq_contains, dataset_contains},
    {0},
};

PyType_Spec dataset_spec = {"phonocache._native.Dataset", sizeof(DatasetObject), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
