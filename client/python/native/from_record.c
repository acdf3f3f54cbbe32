#include "from_record.h"

#include "dtypes.h"
#include "hooks.h"

/* From this size on an array keeps the record's memory instead of copying it. */
enum { ADOPT_SIZE = 16384 };

struct origin {
    pc_record *record;
    PyObject *owner; /* a capsule that frees the record, once an array has adopted it */
};

static void free_adopted(PyObject *capsule) {
    pc_record_free(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *plain_array(struct origin *origin, const pc_array *array) {
    size_t size = pc_array_count(array) * pc_dtype_size(array->dtype);
    bool adopt = size >= ADOPT_SIZE;
    if (adopt && !origin->owner && !(origin->owner = PyCapsule_New(origin->record, NULL, free_adopted)))
        return NULL;
    PyObject *result =
        PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(numpy_type_of(array->dtype)), array->ndim,
                             (const npy_intp *)array->shape, NULL, adopt ? (void *)array->data : NULL,
                             adopt ? NPY_ARRAY_CARRAY : 0, NULL);
    if (result && !adopt)
        memcpy(PyArray_DATA((PyArrayObject *)result), array->data, size);
    else if (result && PyArray_SetBaseObject((PyArrayObject *)result, Py_NewRef(origin->owner)) != 0)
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

static PyObject *convert(struct origin *origin, const pc_value *value);

static PyObject *convert_dict(struct origin *origin, const pc_value *items, size_t count) {
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < count; i += 2) {
        PyObject *key = convert(origin, &items[i]);
        PyObject *item = key ? convert(origin, &items[i + 1]) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) != 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *convert_sequence(struct origin *origin, const pc_value *items, size_t count, bool is_list) {
    PyObject *sequence = (is_list ? PyList_New : PyTuple_New)((Py_ssize_t)count);
    for (size_t i = 0; sequence && i < count; i++) {
        PyObject *item = convert(origin, &items[i]);
        if (!item || (is_list ? PyList_SetItem : PyTuple_SetItem)(sequence, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *convert(struct origin *origin, const pc_value *value) {
    switch (value->kind) {
    case PC_ARRAY:
        return restore_flavor(plain_array(origin, &value->as.array), &value->as.array);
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
        return convert_dict(origin, value->as.children.items, value->as.children.count);
    default:
        return convert_sequence(origin, value->as.children.items, value->as.children.count,
                                value->kind == PC_LIST);
    }
}

PyObject *object_from_record(pc_record *record) {
    struct origin origin = {.record = record};
    PyObject *object = convert(&origin, pc_record_value(record));
    if (origin.owner)
        Py_DECREF(origin.owner);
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
    char *dumped = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    PyObject *text = dumped ? PyUnicode_FromString(dumped) : PyErr_NoMemory();
    free(dumped);
    return text;
}
