/* Shapes, slices and padded batches. */
#include "arguments.h"
#include "dataset_methods.h"
#include "from_record.h"
#include "hooks.h"
#include "text.h"
#include "to_value.h"

static bool refuse(DatasetObject *self, pc_status status, pc_bytes key, const char *reason) {
    raise_message(status,
                  PyUnicode_FromFormat("dataset %s, key %s: %s", QUOTE_TEXT(pc_dataset_name(self->dataset)),
                                       QUOTE(slice_of(key.data, key.size)), reason));
    return false;
}

typedef pc_status reader(pc_dataset *dataset, const pc_query *queries, size_t count, pc_record **records);

static bool read_all(DatasetObject *self, struct query_list *list, reader *read) {
    pc_status status;
    WITHOUT_GIL(status = read(self->dataset, list->queries, list->count, list->records));
    /* A single read says why a key is missing. */
    for (size_t i = 0; status == PC_OK && i < list->count; i++)
        if (!list->records[i])
            WITHOUT_GIL(status = pc_get(self->dataset, list->queries[i], &list->records[i]));
    return status == PC_OK || raise_status(status);
}

static bool names(PyObject *field, const pc_value *key) {
    Py_ssize_t size = 0;
    const char *text =
        key->kind == PC_STRING && PyUnicode_Check(field) ? PyUnicode_AsUTF8AndSize(field, &size) : NULL;
    if (text)
        return slice_equal(slice_of(text, (size_t)size), slice_of(key->as.bytes.data, key->as.bytes.size));
    return key->kind == PC_INT && PyLong_Check(field) && PyLong_AsLongLong(field) == key->as.integer;
}

static const pc_value *find_field(const pc_value *value, PyObject *field) {
    bool is_dict = value->kind == PC_DICT;
    const pc_value *found = NULL;
    for (size_t i = 0; !found && value->kind >= PC_LIST && i < value->as.children.count; i += 1 + is_dict) {
        const pc_value *item = &value->as.children.items[i];
        if (names(field, is_dict ? item : &(pc_value){.kind = PC_INT, .as.integer = (int64_t)i}))
            found = item + is_dict;
    }
    PyErr_Clear();
    return found;
}

/* The value itself, or its `field`: a dict's key or a tuple's index. It is an array or a list. */
static const pc_value *select_field(DatasetObject *self, const struct query_list *list, size_t index,
                                    PyObject *field) {
    const pc_value *value = pc_record_value(list->records[index]);
    const pc_value *found = field == Py_None ? value : find_field(value, field);
    if (found && (found->kind == PC_ARRAY || found->kind == PC_LIST))
        return found;
    refuse(self, PC_BAD_VALUE, list->queries[index].key,
           found ? "the value is no array or list; choose one inside it with field="
                 : "the value has no such field");
    return NULL;
}

static PyObject *shape_of(const pc_value *value) {
    if (value->kind == PC_LIST)
        return Py_BuildValue("(n)", (Py_ssize_t)value->as.children.count);
    return PyArray_IntTupleFromIntp(value->as.array.ndim, (const npy_intp *)value->as.array.shape);
}

PyObject *dataset_shapes(DatasetObject *self, PyObject *arguments) {
    PyObject *keys, *sources, *field;
    if (!PyArg_ParseTuple(arguments, "OOO", &keys, &sources, &field))
        return NULL;
    struct query_list list;
    PyObject *shapes = query_list_init(&list, self, keys, sources) && read_all(self, &list, pc_get_shapes)
                           ? PyList_New((Py_ssize_t)list.count)
                           : NULL;
    for (size_t i = 0; shapes && i < list.count; i++) {
        const pc_value *value = select_field(self, &list, i, field);
        PyObject *shape = value ? shape_of(value) : NULL;
        if (!shape || PyList_SetItem(shapes, (Py_ssize_t)i, shape) != 0)
            Py_CLEAR(shapes);
    }
    query_list_fini(&list);
    return shapes;
}

static int as_index(PyObject *object, void *index) {
    if (object != Py_None)
        *(int64_t *)index = PyNumber_AsSsize_t(object, NULL);
    return !PyErr_Occurred();
}

PyObject *dataset_get_slice(DatasetObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"key", "start", "stop", "axis", "source", NULL};
    PyObject *key, *source = Py_None;
    int64_t start = 0, stop = INT64_MAX;
    int axis = 0;
    pc_source digest;
    pc_query query;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO&O&|iO:get_slice", names, &key, as_index, &start,
                                     as_index, &stop, &axis, &source) ||
        !make_query(self, key, source, &digest, &query, NULL))
        return NULL;
    pc_record *record;
    pc_status status;
    WITHOUT_GIL(status = pc_get_slice(self->dataset, query, start, stop, axis, &record));
    return status == PC_OK ? object_from_record(record) : raise_status(status);
}

struct padding {
    DatasetObject *self;
    struct query_list list;
    PyObject *field;
    PyObject *allocate;
    int axis;
    pc_array *arrays;
    struct lent_value lists; /* keeps the arrays that were made from lists of numbers */
};

static bool array_from_list(struct padding *padding, size_t index, const pc_value *list) {
    size_t count = list->as.children.count;
    const pc_value *items = list->as.children.items;
    bool real = false;
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind != PC_INT && items[i].kind != PC_FLOAT)
            return refuse(padding->self, PC_BAD_VALUE, padding->list.queries[index].key,
                          "only arrays and lists of numbers can be padded");
        real |= items[i].kind == PC_FLOAT;
    }
    uint64_t *words = lent_value_room(&padding->lists, (count + 1) * sizeof *words);
    if (!words)
        return false;
    words[0] = count;
    for (size_t i = 0; i < count; i++) {
        double converted = (double)items[i].as.integer;
        memcpy(&words[i + 1], real && items[i].kind == PC_INT ? (const void *)&converted : &items[i].as,
               sizeof *words);
    }
    padding->arrays[index] = (pc_array){
        .dtype = real ? PC_DTYPE_FLOAT64 : PC_DTYPE_INT64, .ndim = 1, .shape = words, .data = words + 1};
    return true;
}

static bool gather_arrays(struct padding *padding) {
    padding->arrays = lent_value_room(&padding->lists, padding->list.count * sizeof *padding->arrays);
    for (size_t i = 0; padding->arrays && i < padding->list.count; i++) {
        const pc_value *value = select_field(padding->self, &padding->list, i, padding->field);
        if (!value || (value->kind == PC_LIST && !array_from_list(padding, i, value)))
            return false;
        if (value->kind == PC_ARRAY)
            padding->arrays[i] = value->as.array;
    }
    return padding->arrays != NULL;
}

/* `allocate` gives the result, the array in it to fill, and the bytes of one padding element. */
static PyObject *fill_batch(struct padding *padding, PyObject *lengths, size_t longest) {
    const pc_array *first = &padding->arrays[0];
    PyObject *made = PyObject_CallFunction(
        padding->allocate, "NsiOn", PyArray_IntTupleFromIntp(first->ndim, (const npy_intp *)first->shape),
        pc_dtype_name(first->dtype), (int)first->flavor, lengths, (Py_ssize_t)longest);
    PyObject *result = NULL;
    PyArrayObject *batch;
    const char *element;
    Py_ssize_t element_size;
    if (made && PyArg_ParseTuple(made, "OO!z#", &result, &PyArray_Type, &batch, &element, &element_size)) {
        size_t length = (size_t)PyArray_DIM(batch, 1 + (padding->axis + first->ndim) % first->ndim);
        pc_status status;
        WITHOUT_GIL(status = pc_pad(padding->arrays, padding->list.count, padding->axis, length, element,
                                    PyArray_DATA(batch)));
        result = status == PC_OK ? Py_NewRef(result) : raise_status(status);
    } else {
        result = NULL;
    }
    Py_XDECREF(made);
    return result;
}

static PyObject *pad(struct padding *padding) {
    npy_intp count = (npy_intp)padding->list.count;
    if (count == 0)
        return raise_message(PC_BAD_ARGUMENT, PyUnicode_FromString("get_padded needs at least one key"));
    PyObject *lengths = read_all(padding->self, &padding->list, pc_get_many) && gather_arrays(padding)
                            ? PyArray_SimpleNew(1, &count, NPY_INT64)
                            : NULL;
    if (!lengths)
        return NULL;
    int64_t *each = PyArray_DATA((PyArrayObject *)lengths);
    size_t unfit;
    PyObject *result = NULL;
    if (pc_pad_lengths(padding->arrays, (size_t)count, padding->axis, each, &unfit) == PC_OK) {
        size_t longest = 0;
        for (npy_intp i = 0; i < count; i++)
            longest = larger(longest, (size_t)each[i]);
        result = fill_batch(padding, lengths, longest);
    } else {
        refuse(padding->self, PC_BAD_VALUE, padding->list.queries[unfit].key, pc_last_error());
    }
    Py_DECREF(lengths);
    return result;
}

PyObject *dataset_pad(DatasetObject *self, PyObject *arguments) {
    struct padding padding = {.self = self};
    PyObject *keys, *sources;
    if (!PyArg_ParseTuple(arguments, "OOOiO", &keys, &sources, &padding.field, &padding.axis,
                          &padding.allocate))
        return NULL;
    PyObject *result = query_list_init(&padding.list, self, keys, sources) ? pad(&padding) : NULL;
    query_list_fini(&padding.list);
    lent_value_fini(&padding.lists);
    return result;
}
