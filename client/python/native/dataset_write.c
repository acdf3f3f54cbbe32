#include "dataset_methods.h"
#include "following.h"
#include "queries.h"
#include "sharing.h"
#include "text.h"
#include "values.h"

static bool add_record(DatasetObject *self, pc_batch *batch, PyObject *key, PyObject *value,
                       PyObject *source) {
    pc_source digest;
    pc_query query;
    if (!make_query(self, key, source, &digest, &query, NULL))
        return false;
    SCOPED_VALUE lent;
    return lent_value_init(&lent, value, self->dataset, query.key) &&
           succeeded(pc_batch_add(batch, query, &lent.value));
}

static bool commit(pc_batch *batch) {
    return succeeded(WITHOUT_GIL(pc_batch_commit(batch)));
}

static bool put_one(DatasetObject *self, PyObject *key, PyObject *value, PyObject *source) {
    dataset_turn_to_own(self);
    pc_batch *batch;
    bool stored = succeeded(pc_batch_new(self->dataset, &batch)) &&
                  add_record(self, batch, key, value, source) && commit(batch);
    pc_batch_free(batch);
    return stored;
}

static bool delete_one(DatasetObject *self, PyObject *key) {
    dataset_turn_to_own(self);
    pc_query query;
    if (!make_query(self, key, Py_None, NULL, &query, NULL))
        return false;
    bool found;
    pc_status status = WITHOUT_GIL(pc_delete(self->dataset, &query.key, 1, &found));
    if (status != PC_OK || found)
        return succeeded(status);
    status = WITHOUT_GIL(sharing_get(self->dataset, query, NULL, NULL));
    raise_message(PC_MISS,
                  PyUnicode_FromFormat("dataset %s, key %s: %s", QUOTE_TEXT(pc_dataset_name(self->dataset)),
                                       QUOTE(slice_of(query.key.data, query.key.size)),
                                       status == PC_OK
                                           ? "only the remote has it, and this drops nothing of the team's; "
                                             "`phonocache flush --everywhere NAME KEY` does"
                                           : "there is no such record to delete"));
    return false;
}

int dataset_assign(DatasetObject *self, PyObject *key, PyObject *value) {
    return (value ? put_one(self, key, value, Py_None) : delete_one(self, key)) ? 0 : -1;
}

PyObject *dataset_put(DatasetObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    static const char *const names[] = {"key", "value", "source", NULL};
    PyObject *values[] = {NULL, NULL, Py_None};
    if (!parse_arguments("put", names, 2, arguments, count, keywords, values) ||
        !put_one(self, values[0], values[1], values[2]))
        return NULL;
    Py_RETURN_NONE;
}

static bool stream(DatasetObject *self, pc_batch *batch, PyObject *triples) {
    for (PyObject *triple; (triple = PyIter_Next(triples));) {
        PyObject *parts[3];
        bool added = PyArg_UnpackTuple(triple, "put_many", 3, 3, &parts[0], &parts[1], &parts[2]) &&
                     add_record(self, batch, parts[0], parts[1], parts[2]);
        Py_DECREF(triple);
        if (!added)
            break;
        if (pc_batch_full(batch) && !succeeded(WITHOUT_GIL(batch_send(batch))))
            return false;
    }
    if (!PyErr_Occurred())
        return commit(batch);
    /* Whatever ended the stream early, the records before it are not lost. */
    struct raised error = take_raised();
    commit(batch);
    restore_raised(error);
    return false;
}

PyObject *dataset_put_all(DatasetObject *self, PyObject *triples) {
    dataset_turn_to_own(self);
    pc_batch *batch = NULL;
    SCOPED_OBJECT *iterator = PyObject_GetIter(triples);
    bool stored = iterator && succeeded(pc_batch_new(self->dataset, &batch)) && stream(self, batch, iterator);
    pc_batch_free(batch);
    return stored ? Py_NewRef(Py_None) : NULL;
}

PyObject *dataset_clear(DatasetObject *self, PyObject *Py_UNUSED(unused)) {
    dataset_turn_to_own(self);
    return none_or_raise(WITHOUT_GIL(pc_dataset_flush(self->dataset)));
}
