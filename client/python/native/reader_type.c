/* _native.Reader, the library's batch reader. Its threads never touch Python. */
#include "dataset_methods.h"
#include "dtypes.h"
#include "from_record.h"
#include "hooks.h"
#include "reader_field.h"

typedef struct {
    PyObject_HEAD
    PyObject *arguments; /* keeps the datasets, the names and the keys alive */
    PyObject *rooms;     /* a list with those of each queued batch, in which a thread may be writing */
    struct reader_field *fields;
    size_t count;
    pc_reader *reader;
} ReaderObject;

static pc_status compute_batch(void *context, const pc_query *queries, size_t count, pc_record **records) {
    const struct reader_field *field = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool done = dataset_compute_records(field->compute, queries, count, records);
    PyGILState_Release(gil);
    return done ? PC_OK : PC_INTERRUPTED;
}

static bool start(ReaderObject *self, PyObject *tuples, PyObject *computed, KeyListObject *keys,
                  Py_ssize_t threads) {
    size_t count = (size_t)PyTuple_Size(tuples);
    pc_field *fields = PyMem_Calloc(count + 1, sizeof *fields);
    self->fields = PyMem_Calloc(count + 1, sizeof *self->fields);
    bool done = fields && self->fields;
    if (!done)
        PyErr_NoMemory();
    for (; done && self->count < count; self->count++) {
        Py_ssize_t i = (Py_ssize_t)self->count;
        done = reader_field_init(&self->fields[i], PyTuple_GetItem(tuples, i), &fields[i]);
        fields[i].fallback = done && PyTuple_GetItem(computed, i) == Py_True ? compute_batch : NULL;
        fields[i].context = &self->fields[i];
    }
    done = done && succeeded(pc_reader_new(fields, count, keys->list, (size_t)threads, &self->reader));
    PyMem_Free(fields);
    return done;
}

static PyObject *reader_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *tuples, *computed;
    KeyListObject *keys;
    Py_ssize_t threads;
    if (!PyArg_ParseTuple(arguments, "O!O!O!n", &PyTuple_Type, &tuples, &PyTuple_Type, &computed,
                          key_list_type, &keys, &threads))
        return NULL;
    ReaderObject *self = (ReaderObject *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->arguments = Py_NewRef(arguments);
    if (!(self->rooms = PyList_New(0)) || !start(self, tuples, computed, keys, threads))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void reader_dealloc(ReaderObject *self) {
    WITHOUT_GIL(pc_reader_free(self->reader));
    for (size_t i = 0; i < self->count; i++)
        reader_field_fini(&self->fields[i]);
    PyMem_Free(self->fields);
    Py_XDECREF(self->rooms);
    Py_XDECREF(self->arguments);
    release_object((PyObject *)self);
}

static PyObject *reader_submit(ReaderObject *self, PyObject *arguments) {
    PyObject *given, *arrays;
    if (!PyArg_ParseTuple(arguments, "OO!", &given, &PyTuple_Type, &arrays))
        return NULL;
    PyArrayObject *indices = (PyArrayObject *)PyArray_ContiguousFromAny(given, NPY_INT64, 1, 1);
    pc_room *rooms = indices ? PyMem_Calloc(self->count, sizeof *rooms) : NULL;
    for (Py_ssize_t i = 0; rooms && i < PyTuple_Size(arrays) && (size_t)i < self->count; i++) {
        PyArrayObject *array = (PyArrayObject *)PyTuple_GetItem(arrays, i);
        if (PyArray_Check(array) && PyArray_ISCARRAY(array))
            rooms[i] = (pc_room){PyArray_DATA(array), (size_t)PyArray_NBYTES(array)};
    }
    pc_status status = PC_NO_MEMORY;
    if (rooms && PyList_Append(self->rooms, arrays) == 0)
        status = pc_reader_submit(self->reader, PyArray_DATA(indices), (size_t)PyArray_SIZE(indices), rooms);
    PyMem_Free(rooms);
    Py_XDECREF((PyObject *)indices);
    return none_or_raise(status);
}

static void free_column(PyObject *capsule) {
    pc_column_free(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *lengths_of(const pc_column *column) {
    if (!column->lengths)
        Py_RETURN_NONE;
    PyObject *lengths = PyArray_SimpleNew(1, (const npy_intp *)column->array.shape, NPY_INT64);
    if (lengths)
        memcpy(PyArray_DATA((PyArrayObject *)lengths), column->lengths,
               column->array.shape[0] * sizeof(int64_t));
    return lengths;
}

/* Takes over the column. Gives a list of values, or (array, whether it is bfloat16, lengths). */
static PyObject *object_from_column(pc_column *column) {
    pc_record *values = column->values;
    column->values = NULL;
    PyObject *owner = values ? NULL : PyCapsule_New(column, NULL, free_column);
    if (!owner) {
        pc_column_free(column);
        return values ? object_from_record(values) : NULL;
    }
    const pc_array *batch = &column->array;
    PyObject *array = PyArray_SimpleNewFromData(batch->ndim, (const npy_intp *)batch->shape,
                                                numpy_type_of(batch->dtype), (void *)batch->data);
    PyObject *result = NULL;
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) == 0)
        result = Py_BuildValue("OON", array, batch->dtype == PC_DTYPE_BFLOAT16 ? Py_True : Py_False,
                               lengths_of(column));
    Py_XDECREF(array);
    Py_DECREF(owner);
    return result;
}

/* After an exception the reader is of no more use. */
static PyObject *reader_next(ReaderObject *self, PyObject *computes) {
    for (size_t i = 0; i < self->count; i++)
        if (!(self->fields[i].compute = PyTuple_GetItem(computes, (Py_ssize_t)i)))
            return NULL;
    pc_column **columns = (pc_column **)PyMem_Calloc(self->count, sizeof(pc_column *));
    if (!columns)
        return PyErr_NoMemory();
    pc_status status;
    WITHOUT_GIL(status = pc_reader_next(self->reader, columns));
    PyObject *list = succeeded(status) && PySequence_DelItem(self->rooms, 0) == 0
                         ? PyList_New((Py_ssize_t)self->count)
                         : NULL;
    for (size_t i = 0; i < self->count; i++) {
        if (!list) {
            pc_column_free(columns[i]);
            continue;
        }
        PyObject *item = object_from_column(columns[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    PyMem_Free((void *)columns);
    return list;
}

static PyMethodDef methods[] = {
    {"submit", METHOD(reader_submit), METH_VARARGS, NULL}, {"next", METHOD(reader_next), METH_O, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, reader_new}, {Py_tp_dealloc, reader_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec reader_spec = {"phonocache._native.Reader", sizeof(ReaderObject), 0, Py_TPFLAGS_DEFAULT, slots};
