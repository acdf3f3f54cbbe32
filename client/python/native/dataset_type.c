/* _native.Dataset, the base of phonocache.Dataset. */
#include "dataset_methods.h"
#include "following.h"
#include "values.h"

static DatasetObject *allocate(PyTypeObject *type, PyObject *cache) {
    DatasetObject *self = (DatasetObject *)PyType_GenericAlloc(type, 0);
    if (self)
        self->cache = Py_NewRef(cache);
    if (self && !(self->expected = PyList_New(0)))
        Py_CLEAR(self);
    return self;
}

static PyObject *dataset_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    pc_dataset_options options = {.size = sizeof options};
    CacheObject *cache;
    const char *name;
    int flags[6];
    PyObject *given;
    json_auto_t *tolerance = NULL;
    unsigned long long vocab_size, draft;
    if (!PyArg_ParseTuple(arguments, "O!sz(ppKpdpO)pKzp", cache_type, &cache, &name, &options.config,
                          &flags[0], &flags[1], &vocab_size, &flags[2], &options.lease_timeout, &flags[4],
                          &given, &flags[3], &draft, &options.tag, &flags[5]) ||
        !tolerance_from_object(given, &tolerance))
        return NULL;
    options.allow_empty = flags[0];
    options.allow_nonfinite = flags[1];
    options.vocab_size = vocab_size;
    options.draft = draft;
    options.shared = flags[2];
    options.compress = flags[4];
    options.unchecked = !flags[5];
    options.read_only = flags[3];
    options.tolerance = json_number_value(tolerance);
    SCOPED_MEMORY char *fields = json_is_object(tolerance) ? json_dumps(tolerance, 0) : NULL;
    if (json_is_object(tolerance) && !fields)
        return PyErr_NoMemory();
    options.field_tolerances = fields;
    DatasetObject *self = allocate(type, (PyObject *)cache);
    pc_status status = self ? pc_dataset_new(cache->cache, name, &options, &self->dataset) : PC_OK;
    if (status == PC_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return raise_status(status);
}

static int dataset_traverse(DatasetObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->cache);
    Py_VISIT(self->expected);
    Py_VISIT(self->watch);
    Py_VISIT(self->other);
    return 0;
}

static void dataset_dealloc(DatasetObject *self) {
    PyObject_GC_UnTrack(self);
    pc_dataset_free(self->dataset);
    Py_XDECREF(self->watch);
    Py_XDECREF(self->other);
    Py_XDECREF(self->expected);
    Py_XDECREF(self->cache);
    release_object((PyObject *)self);
}

static PyObject *dataset_attach(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    return none_or_raise(WITHOUT_GIL(pc_dataset_attach(self->dataset)));
}

static PyObject *dataset_identity(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    const pc_dataset *dataset = self->dataset;
    return Py_BuildValue("szzOK", pc_dataset_name(dataset), pc_dataset_fingerprint(dataset),
                         pc_dataset_config(dataset), pc_dataset_read_only(dataset) ? Py_True : Py_False,
                         (unsigned long long)pc_dataset_draft(dataset));
}

static PyObject *dataset_expected(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(self->expected);
}

static PyObject *dataset_evidence(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    json_auto_t *evidence = NULL;
    return succeeded(WITHOUT_GIL(evidence_read(self->dataset, &evidence)))
               ? text_of_json(evidence ? evidence : json_null())
               : NULL;
}

static PyObject *dataset_amend(DatasetObject *self, PyObject *text) {
    const char *data = PyUnicode_AsUTF8AndSize(text, NULL);
    if (!data)
        return NULL;
    json_auto_t *fields = json_loads(data, 0, NULL);
    return none_or_raise(WITHOUT_GIL(evidence_amend(self->dataset, fields)));
}

static PyObject *dataset_tolerance(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    return tolerance_to_object(tolerance_of(self->dataset));
}

static PyObject *dataset_begin_rebuild(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    dataset_turn_to_own(self);
    DatasetObject *draft = allocate(Py_TYPE((PyObject *)self), self->cache);
    if (!draft)
        return NULL;
    pc_status status = WITHOUT_GIL(pc_rebuild_begin(self->dataset, NULL, &draft->dataset));
    if (status == PC_OK)
        return (PyObject *)draft;
    Py_DECREF(draft);
    return raise_status(status);
}

static PyObject *dataset_end_rebuild(DatasetObject *self, PyObject *commit) {
    return none_or_raise(WITHOUT_GIL(commit == Py_True ? pc_rebuild_commit(self->dataset, NULL)
                                                       : pc_rebuild_discard(self->dataset)));
}

#define FAST (METH_FASTCALL | METH_KEYWORDS)

static PyMethodDef methods[] = {
    {"get", METHOD(dataset_get), FAST,
     "get($self, key, default=None, source=None)\n--\n\n"
     "The key's value, or `default`. With `source`, a record from another source is a miss."},
    {"get_many", METHOD(dataset_get_many), FAST,
     "get_many($self, keys, sources=None)\n--\n\n"
     "The values in order, with None for each miss. `sources` has one for each key, in order or by key."},
    {"put", METHOD(dataset_put), FAST,
     "put($self, key, value, source=None)\n--\n\nStore a value, and return once it is synced to disk."},
    {"get_or_compute", METHOD(dataset_get_or_compute), FAST,
     "get_or_compute($self, key, compute, source=None)\n--\n\n"
     "The key's value. On a miss one process on the machine calls `compute()`, and the others get its "
     "result."},
    {"get_or_compute_many", METHOD(dataset_get_or_compute_many), FAST,
     "get_or_compute_many($self, keys, compute, sources=None)\n--\n\n"
     "As get_or_compute. `compute(keys)` gets a list of keys, and returns their values in order."},
    {"get_slice", METHOD(dataset_get_slice), METH_VARARGS | METH_KEYWORDS,
     "get_slice($self, key, start, stop, axis=0, source=None, *, field=None)\n--\n\n"
     "The array's `start:stop` along `axis`, read from only the blocks that hold it."},
    {"_shapes", METHOD(dataset_shapes), METH_VARARGS, NULL},
    {"_missing", METHOD(dataset_missing), METH_VARARGS, NULL},
    {"_pad", METHOD(dataset_pad), METH_VARARGS, NULL},
    {"clear", METHOD(dataset_clear), METH_NOARGS,
     "clear($self)\n--\n\nDrop this variant with all its records."},
    {"_put_all", METHOD(dataset_put_all), METH_O, NULL},
    {"_begin_rebuild", METHOD(dataset_begin_rebuild), METH_NOARGS, NULL},
    {"_end_rebuild", METHOD(dataset_end_rebuild), METH_O, NULL},
    {"_attach", METHOD(dataset_attach), METH_NOARGS, NULL},
    {"_identity", METHOD(dataset_identity), METH_NOARGS, NULL},
    {"_expected", METHOD(dataset_expected), METH_NOARGS, NULL},
    {"_evidence", METHOD(dataset_evidence), METH_NOARGS, NULL},
    {"_amend", METHOD(dataset_amend), METH_O, NULL},
    {"_tolerance", METHOD(dataset_tolerance), METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, dataset_new},
    {Py_tp_traverse, dataset_traverse},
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
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
