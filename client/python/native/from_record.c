#include "values.h"

/* From this size on an array keeps the record's memory instead of copying it. */
enum { SHARED_SIZE = 16384 };

struct conversion {
    pc_record *record;
    PyObject *owner; /* a capsule that frees the record, once an array shares its memory */
};

static void free_record(PyObject *capsule) {
    pc_record_free(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *plain_array(struct conversion *conversion, const pc_array *array) {
    size_t size = pc_array_count(array) * pc_dtype_size(array->dtype);
    bool is_shared = size >= SHARED_SIZE;
    if (is_shared && !conversion->owner &&
        !(conversion->owner = PyCapsule_New(conversion->record, NULL, free_record)))
        return NULL;
    PyObject *result =
        PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(numpy_type_of(array->dtype)), array->ndim,
                             (const npy_intp *)array->shape, NULL, is_shared ? (void *)array->data : NULL,
                             is_shared ? NPY_ARRAY_CARRAY : 0, NULL);
    if (result && !is_shared)
        memcpy(PyArray_DATA((PyArrayObject *)result), array->data, size);
    else if (result && PyArray_SetBaseObject((PyArrayObject *)result, Py_NewRef(conversion->owner)) != 0)
        Py_CLEAR(result);
    return result;
}

static PyObject *restore_flavor(PyObject *plain, const pc_array *array) {
    bool is_bfloat16 = array->dtype == PC_DTYPE_BFLOAT16;
    if (!plain || (array->flavor == PC_FLAVOR_ARRAY && !is_bfloat16))
        return plain;
    return PyObject_CallFunction(hooks.restore_array, "NiO", plain, (int)array->flavor,
                                 is_bfloat16 ? Py_True : Py_False);
}

static PyObject *convert(struct conversion *conversion, const pc_value *value);

static PyObject *convert_dict(struct conversion *conversion, const pc_value *items, size_t count) {
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < count; i += 2) {
        SCOPED_OBJECT *key = convert(conversion, &items[i]);
        SCOPED_OBJECT *item = key ? convert(conversion, &items[i + 1]) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) != 0)
            Py_CLEAR(dict);
    }
    return dict;
}

static PyObject *convert_sequence(struct conversion *conversion, const pc_value *items, size_t count,
                                  bool is_list) {
    PyObject *sequence = (is_list ? PyList_New : PyTuple_New)((Py_ssize_t)count);
    for (size_t i = 0; sequence && i < count; i++) {
        PyObject *item = convert(conversion, &items[i]);
        if (!item || (is_list ? PyList_SetItem : PyTuple_SetItem)(sequence, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *convert(struct conversion *conversion, const pc_value *value) {
    switch (value->kind) {
    case PC_ARRAY:
        return restore_flavor(plain_array(conversion, &value->as.array), &value->as.array);
    case PC_NULL:
        Py_RETURN_NONE;
    case PC_BOOL:
        return PyBool_FromLong(value->as.integer);
    case PC_INT:
        return PyLong_FromLongLong(value->as.integer);
    case PC_BIG_INT:
        return PyObject_CallFunction(hooks.integer_from_bytes, "y#", value->as.bytes.data,
                                     (Py_ssize_t)value->as.bytes.size);
    case PC_FLOAT:
        return PyFloat_FromDouble(value->as.real[0]);
    case PC_COMPLEX:
        return PyComplex_FromDoubles(value->as.real[0], value->as.real[1]);
    case PC_STRING:
        return PyUnicode_FromStringAndSize(value->as.bytes.data, (Py_ssize_t)value->as.bytes.size);
    case PC_BYTES:
        return PyBytes_FromStringAndSize(value->as.bytes.data, (Py_ssize_t)value->as.bytes.size);
    case PC_DICT:
        return convert_dict(conversion, value->as.children.items, value->as.children.count);
    default:
        return convert_sequence(conversion, value->as.children.items, value->as.children.count,
                                value->kind == PC_LIST);
    }
}

PyObject *object_from_record(pc_record *record) {
    struct conversion conversion = {.record = record};
    PyObject *object = convert(&conversion, pc_record_value(record));
    if (conversion.owner)
        Py_DECREF(conversion.owner);
    else
        pc_record_free(record);
    return object;
}

PyObject *list_from_records(pc_record **records, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = records[i] ? object_from_record(records[i]) : Py_NewRef(Py_None);
        records[i] = NULL;
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *text_of_json(const json_t *json) {
    SCOPED_MEMORY char *dumped = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    return dumped ? PyUnicode_FromString(dumped) : PyErr_NoMemory();
}

PyObject *tolerance_to_object(const json_t *tolerance) {
    if (!json_is_object(tolerance))
        return PyFloat_FromDouble(json_number_value(tolerance));
    PyObject *fields = PyDict_New();
    const char *name;
    json_t *number;
    json_object_foreach ((json_t *)tolerance, name, number) {
        PyObject *real = fields ? PyFloat_FromDouble(json_number_value(number)) : NULL;
        if (!real || PyDict_SetItemString(fields, name, real) != 0)
            Py_CLEAR(fields);
        Py_XDECREF(real);
    }
    return fields;
}
