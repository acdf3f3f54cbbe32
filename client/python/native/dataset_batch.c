/* Shapes, slices and padded batches. */
#include "dataset_methods.h"
#include "queries.h"
#include "traces.h"
#include "values.h"

static void release_selection(pc_selection **selection) {
    pc_selection_free(*selection);
}

#define SCOPED_SELECTION SCOPED(release_selection) pc_selection

static bool select_field(DatasetObject *self, const struct query_list *list, PyObject *object,
                         bool shapes_only, pc_selection **selection) {
    if (!note_read(self, TRACE_RECORD, list->keys))
        return false;
    pc_value room;
    const pc_value *field = field_of(object, &room);
    return succeeded(WITHOUT_GIL(
        pc_selection_new(self->dataset, list->queries, list->count, field, shapes_only, selection)));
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
    SCOPED_QUERIES list;
    SCOPED_SELECTION *selection = NULL;
    if (!query_list_init(&list, self, keys, sources) || !select_field(self, &list, field, true, &selection))
        return NULL;
    PyObject *shapes = PyList_New((Py_ssize_t)list.count);
    for (size_t i = 0; shapes && i < list.count; i++) {
        PyObject *shape = shape_of(pc_selection_value(selection, i));
        if (!shape || PyList_SetItem(shapes, (Py_ssize_t)i, shape) != 0)
            Py_CLEAR(shapes);
    }
    return shapes;
}

static int as_index(PyObject *object, void *index) {
    if (object != Py_None)
        *(int64_t *)index = PyNumber_AsSsize_t(object, NULL);
    return !PyErr_Occurred();
}

PyObject *dataset_get_slice(DatasetObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"key", "start", "stop", "axis", "source", "field", NULL};
    PyObject *key, *source = Py_None, *name = Py_None;
    int64_t start = 0, stop = INT64_MAX;
    int axis = 0;
    pc_source digest;
    pc_query query;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO&O&|iO$O:get_slice", names, &key, as_index,
                                     &start, as_index, &stop, &axis, &source, &name) ||
        !make_query(self, key, source, &digest, &query, NULL) || !note_read(self, TRACE_RECORD, key))
        return NULL;
    pc_record *record;
    pc_status status;
    pc_value room;
    const pc_value *field = field_of(name, &room);
    status = WITHOUT_GIL(pc_get_field_slice(self->dataset, query, field, start, stop, axis, &record));
    return status == PC_OK ? object_from_record(record) : raise_status(status);
}

static bool element_of(PyObject *number, pc_dtype dtype, uint8_t element[16]) {
    SCOPED_VALUE lent;
    return lent_value_init(&lent, number, NULL, pc_text("")) &&
           succeeded(pc_pad_element(&lent.value, dtype, element));
}

/* `allocate` gives the result, the array in it to fill, and the padding, or None for zeros. */
static PyObject *fill_batch(pc_selection *selection, int axis, PyArrayObject *lengths, PyObject *allocate) {
    const pc_array *arrays;
    if (!succeeded(pc_selection_measure(selection, axis, PyArray_DATA(lengths), &arrays)))
        return NULL;
    SCOPED_OBJECT *made = PyObject_CallFunction(
        allocate, "NsiO", PyArray_IntTupleFromIntp(arrays->ndim, (const npy_intp *)arrays->shape),
        pc_dtype_name(arrays->dtype), (int)arrays->flavor, lengths);
    PyObject *result;
    PyArrayObject *batch;
    PyObject *number;
    uint8_t element[16];
    if (!made || !PyArg_ParseTuple(made, "OO!O", &result, &PyArray_Type, &batch, &number) ||
        !element_of(number, arrays->dtype, element))
        return NULL;
    size_t count = (size_t)PyArray_DIM(lengths, 0);
    size_t length = (size_t)PyArray_DIM(batch, 1 + (axis + arrays->ndim) % arrays->ndim);
    pc_status status = WITHOUT_GIL(
        pc_pad(arrays, count, axis, length, number == Py_None ? NULL : element, PyArray_DATA(batch)));
    return status == PC_OK ? Py_NewRef(result) : raise_status(status);
}

PyObject *dataset_pad(DatasetObject *self, PyObject *arguments) {
    PyObject *keys, *sources, *field, *allocate;
    int axis;
    if (!PyArg_ParseTuple(arguments, "OOOiO", &keys, &sources, &field, &axis, &allocate))
        return NULL;
    SCOPED_QUERIES list;
    SCOPED_SELECTION *selection = NULL;
    if (!query_list_init(&list, self, keys, sources) || !select_field(self, &list, field, false, &selection))
        return NULL;
    if (!list.count)
        return raise_message(PC_BAD_ARGUMENT, PyUnicode_FromString("get_padded needs at least one key"));
    SCOPED_OBJECT *lengths = PyArray_SimpleNew(1, &(npy_intp){(npy_intp)list.count}, NPY_INT64);
    return lengths ? fill_batch(selection, axis, (PyArrayObject *)lengths, allocate) : NULL;
}
