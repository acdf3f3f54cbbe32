/* _native.Reader, the library's batch reader. Its threads never touch Python. */
#include "checker_type.h"
#include "loader_steps.h"
#include "queries.h"
#include "values.h"

/* ---- Fields ---- */

struct reader_field {
    DatasetObject *dataset;
    pc_value name;
    struct lent_value padding;
    PyObject *compute; /* borrowed, while a batch is being awaited */
};

/* From a tuple of (dataset, name, axis, is_listed, dtype, padding), from which both borrow. False with an
 * exception set; release `own->padding` either way. */
static bool reader_field_init(struct reader_field *own, PyObject *tuple, pc_field *field) {
    *own = (struct reader_field){0};
    PyObject *name, *axis, *padding;
    int is_listed;
    uint8_t dtype;
    if (!PyArg_ParseTuple(tuple, "O!OOpbO", dataset_type, &own->dataset, &name, &axis, &is_listed, &dtype,
                          &padding) ||
        !lent_value_init(&own->padding, padding, NULL, pc_text("")))
        return false;
    *field = (pc_field){.dataset = own->dataset->dataset,
                        .name = field_of(name, &own->name),
                        .axis = PC_AXIS_VARYING,
                        .is_listed = is_listed,
                        .dtype = dtype,
                        .padding = own->padding.value};
    return axis == Py_None || PyArg_Parse(axis, "i", &field->axis);
}

/* Appends the array for the lengths to `results`. */
static bool begin_survey(PyObject *pair, npy_intp key_count, struct reader_field *own,
                         struct field_survey *survey, PyObject *results) {
    PyObject *tuple;
    if (!PyArg_ParseTuple(pair, "O!b", &PyTuple_Type, &tuple, &survey->cast) ||
        !reader_field_init(own, tuple, &survey->field))
        return false;
    PyObject *lengths = PyArray_SimpleNew(1, &key_count, NPY_INT32);
    bool done = lengths && PyList_Append(results, lengths) == 0;
    survey->lengths = done ? PyArray_DATA((PyArrayObject *)lengths) : NULL;
    Py_XDECREF(lengths);
    return done;
}

static bool end_survey(const struct field_survey *survey, PyObject *results, Py_ssize_t index) {
    const pc_field *field = &survey->field;
    PyObject *found = Py_BuildValue(
        "ONOiON", PyList_GetItem(results, index),
        field->axis == PC_AXIS_VARYING ? Py_NewRef(Py_None) : PyLong_FromLong(field->axis),
        field->is_listed ? Py_True : Py_False, (int)field->dtype, survey->is_open ? Py_True : Py_False,
        PyArray_IntTupleFromIntp(survey->ndim, (const npy_intp *)survey->shape));
    return found && PyList_SetItem(results, index, found) == 0;
}

/* Takes pairs of a field's tuple and a dtype to cast to, all of one dataset, and a KeyList. Gives for each
 * the lengths, the settled axis, is_listed and dtype, whether that may still change, and the largest shape.
 */
static PyObject *survey(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *pairs;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &pairs, key_list_type, &keys))
        return NULL;
    Py_ssize_t count = PyTuple_Size(pairs);
    struct field_survey *surveys = PyMem_Calloc((size_t)count, sizeof *surveys + sizeof(struct reader_field));
    if (!surveys)
        return PyErr_NoMemory();
    struct reader_field *own = (struct reader_field *)(surveys + count);
    PyObject *results = PyList_New(0);
    bool done = results;
    for (Py_ssize_t i = 0; done && i < count; i++)
        done = begin_survey(PyTuple_GetItem(pairs, i), (npy_intp)pc_key_list_count(keys->list), &own[i],
                            &surveys[i], results);
    pc_status status = PC_OK;
    if (done && count)
        status = WITHOUT_GIL(fields_survey(surveys, (size_t)count, keys->list));
    done = done && succeeded(status);
    for (Py_ssize_t i = 0; i < count; i++) {
        done = done && end_survey(&surveys[i], results, i);
        lent_value_fini(&own[i].padding);
    }
    PyMem_Free(surveys);
    if (!done)
        Py_CLEAR(results);
    return results;
}

PyMethodDef reader_calls[] = {CALL(survey), {0}};

/* ---- The reader ---- */

typedef struct {
    PyObject_HEAD
    PyObject *arguments; /* keeps the datasets and the names alive */
    PyObject *rooms;     /* a list with those of each queued batch, in which a thread may be writing */
    struct reader_field *fields;
    size_t count; /* of the fields of all corpora */
    size_t column_count;
    pc_reader *reader;
} ReaderObject;

static pc_status compute_batch(void *context, const pc_query *queries, size_t count, pc_record **records) {
    const struct reader_field *field = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool done = checker_compute_records(field->compute, queries, count, records);
    PyGILState_Release(gil);
    return done ? PC_OK : PC_INTERRUPTED;
}

static bool read_shapings(PyObject *tuples, pc_shaping *shapings) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuples); i++) {
        int has_mask, is_packed;
        unsigned long long hop, length, multiple_of;
        uint8_t dtype;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuples, i), "bppKKK", &dtype, &has_mask, &is_packed, &hop,
                              &length, &multiple_of))
            return false;
        shapings[i] = (pc_shaping){dtype, has_mask, is_packed, hop, length, multiple_of};
    }
    return true;
}

static bool start(ReaderObject *self, PyObject *tuples, PyObject *computed, PyObject *shaped,
                  pc_reader_options options) {
    size_t count = (size_t)PyTuple_Size(tuples);
    self->column_count = (size_t)PyTuple_Size(shaped);
    pc_field *fields = PyMem_Calloc(count + 1, sizeof *fields);
    pc_shaping *shapings = PyMem_Calloc(self->column_count + 1, sizeof *shapings);
    self->fields = PyMem_Calloc(count + 1, sizeof *self->fields);
    bool done = fields && shapings && self->fields;
    if (!done)
        PyErr_NoMemory();
    for (; done && self->count < count; self->count++) {
        Py_ssize_t i = (Py_ssize_t)self->count;
        done = reader_field_init(&self->fields[i], PyTuple_GetItem(tuples, i), &fields[i]);
        fields[i].fallback = done && PyTuple_GetItem(computed, i) == Py_True ? compute_batch : NULL;
        fields[i].context = &self->fields[i];
    }
    options.shapings = shapings;
    options.corpus_count = count / larger(self->column_count, 1);
    done = done && read_shapings(shaped, shapings) &&
           succeeded(pc_reader_open(fields, self->column_count, &options, &self->reader));
    PyMem_Free(shapings);
    PyMem_Free(fields);
    return done;
}

static PyObject *reader_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *tuples, *computed, *shapings;
    Py_ssize_t crop, threads;
    if (!PyArg_ParseTuple(arguments, "O!O!O!nn", &PyTuple_Type, &tuples, &PyTuple_Type, &computed,
                          &PyTuple_Type, &shapings, &crop, &threads))
        return NULL;
    ReaderObject *self = (ReaderObject *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->arguments = Py_NewRef(arguments);
    pc_reader_options options = {sizeof options, (size_t)threads, .crop = (uint64_t)crop};
    if (!(self->rooms = PyList_New(0)) || !start(self, tuples, computed, shapings, options))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void reader_dealloc(ReaderObject *self) {
    Py_BEGIN_ALLOW_THREADS
    pc_reader_free(self->reader);
    Py_END_ALLOW_THREADS
    for (size_t i = 0; i < self->count; i++)
        lent_value_fini(&self->fields[i].padding);
    PyMem_Free(self->fields);
    Py_XDECREF(self->rooms);
    Py_XDECREF(self->arguments);
    release_object((PyObject *)self);
}

static bool read_keys(PyObject *list, size_t count, pc_bytes *keys) {
    for (size_t i = 0; i < count; i++) {
        PyObject *key = PyList_GetItem(list, (Py_ssize_t)i);
        Py_ssize_t size;
        if (!key || !(keys[i].data = PyUnicode_AsUTF8AndSize(key, &size)))
            return false;
        keys[i].size = (size_t)size;
    }
    return true;
}

/* `memory` has, for each column, a room, a pointer and `count` keys; and then the rows' own keys. */
static bool read_request(const ReaderObject *self, PyObject *keys, PyObject *others, PyObject *arrays,
                         void *memory, pc_request *request) {
    pc_room *rooms = memory;
    const pc_bytes **other_keys = (const pc_bytes **)(rooms + self->column_count);
    pc_bytes *next = (pc_bytes *)(other_keys + self->column_count);
    for (Py_ssize_t i = 0; (size_t)i < self->column_count; i++) {
        PyArrayObject *array = i < PyTuple_Size(arrays) ? (PyArrayObject *)PyTuple_GetItem(arrays, i) : NULL;
        if (array && PyArray_Check(array) && PyArray_ISCARRAY(array))
            rooms[i] = (pc_room){PyArray_DATA(array), (size_t)PyArray_NBYTES(array)};
        PyObject *list = i < PyTuple_Size(others) ? PyTuple_GetItem(others, i) : Py_None;
        if (list == Py_None)
            continue;
        if (!read_keys(list, request->count, next))
            return false;
        other_keys[i] = next;
        next += request->count;
    }
    request->rooms = rooms;
    request->other_keys = other_keys;
    request->keys = next;
    return read_keys(keys, request->count, next);
}

/* Takes a list of keys, their corpora as uint32, for each column None or other keys, for each None or a room,
 * and a seed. Either tuple may be empty. */
static PyObject *reader_submit(ReaderObject *self, PyObject *arguments) {
    PyObject *keys, *others, *arrays;
    const char *corpora;
    Py_ssize_t size;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "O!y#O!O!K", &PyList_Type, &keys, &corpora, &size, &PyTuple_Type,
                          &others, &PyTuple_Type, &arrays, &seed))
        return NULL;
    pc_request request = {sizeof request, smaller((size_t)PyList_Size(keys), (size_t)size / sizeof(uint32_t)),
                          .corpora = (const uint32_t *)corpora, .seed = seed};
    void *memory = PyMem_Calloc(self->column_count + 1,
                                sizeof(pc_room) + sizeof(void *) + request.count * sizeof(pc_bytes));
    if (!memory)
        return PyErr_NoMemory();
    bool done = read_request(self, keys, others, arrays, memory, &request) &&
                PyList_Append(self->rooms, arrays) == 0 && succeeded(pc_reader_queue(self->reader, &request));
    PyMem_Free(memory);
    return done ? Py_NewRef(Py_None) : NULL;
}

static void free_column(PyObject *capsule) {
    pc_column_free(PyCapsule_GetPointer(capsule, NULL));
}

/* None for NULL. Without an `owner` it is a copy, so that who keeps it does not keep the column. */
static PyObject *array_of(const void *data, int type, int ndim, const npy_intp *shape, PyObject *owner) {
    if (!data)
        Py_RETURN_NONE;
    PyArrayObject *array =
        (PyArrayObject *)(owner ? PyArray_SimpleNewFromData(ndim, shape, type, (void *)data)
                                : PyArray_SimpleNew(ndim, shape, type));
    if (array && !owner)
        memcpy(PyArray_DATA(array), data, (size_t)PyArray_NBYTES(array));
    if (array && owner && PyArray_SetBaseObject(array, Py_NewRef(owner)) != 0)
        Py_CLEAR(array);
    return (PyObject *)array;
}

/* Takes over the column. Gives a list of values, or (array, whether it is bfloat16, crop starts, lengths,
 * mask, offsets, positions). */
static PyObject *object_from_column(pc_column *column, npy_intp count) {
    pc_record *values = column->values;
    column->values = NULL;
    PyObject *owner = values ? NULL : PyCapsule_New(column, NULL, free_column);
    if (!owner) {
        pc_column_free(column);
        return values ? object_from_record(values) : NULL;
    }
    const pc_array *batch = &column->array;
    npy_intp steps[] = {count, (npy_intp)column->length};
    bool is_packed = column->offsets;
    PyObject *result =
        Py_BuildValue("NONNNNN",
                      array_of(batch->data, numpy_type_of(batch->dtype), batch->ndim,
                               (const npy_intp *)batch->shape, owner),
                      batch->dtype == PC_DTYPE_BFLOAT16 ? Py_True : Py_False,
                      array_of(column->crop_starts, NPY_INT64, 1, steps, NULL),
                      array_of(column->lengths, NPY_INT64, 1, steps, NULL),
                      array_of(column->mask, NPY_BOOL, 2 - is_packed, steps + is_packed, owner),
                      array_of(column->offsets, NPY_INT32, 1, &(npy_intp){count + 1}, NULL),
                      array_of(column->positions, NPY_INT64, 1, steps + 1, owner));
    Py_DECREF(owner);
    return result;
}

/* Takes each field's compute or None, and the batch's number of rows. After an exception the reader is of no
 * more use. */
static PyObject *reader_next(ReaderObject *self, PyObject *arguments) {
    PyObject *computes;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "On", &computes, &count))
        return NULL;
    for (size_t i = 0; i < self->count; i++)
        if (!(self->fields[i].compute = PyTuple_GetItem(computes, (Py_ssize_t)i)))
            return NULL;
    pc_column **columns = (pc_column **)PyMem_Calloc(self->column_count, sizeof(pc_column *));
    if (!columns)
        return PyErr_NoMemory();
    pc_status status = WITHOUT_GIL(pc_reader_next(self->reader, columns));
    PyObject *list = succeeded(status) && PySequence_DelItem(self->rooms, 0) == 0
                         ? PyList_New((Py_ssize_t)self->column_count)
                         : NULL;
    for (size_t i = 0; i < self->column_count; i++) {
        if (!list) {
            pc_column_free(columns[i]);
            continue;
        }
        PyObject *item = object_from_column(columns[i], count);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    PyMem_Free((void *)columns);
    return list;
}

static PyMethodDef methods[] = {{"submit", METHOD(reader_submit), METH_VARARGS, NULL},
                                {"next", METHOD(reader_next), METH_VARARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, reader_new}, {Py_tp_dealloc, reader_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec reader_spec = {"phonocache._native.Reader", sizeof(ReaderObject), 0, Py_TPFLAGS_DEFAULT, slots};
