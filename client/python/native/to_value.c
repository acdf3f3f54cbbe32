#include "text.h"
#include "values.h"

_Static_assert(sizeof(npy_intp) == sizeof(uint64_t), "shapes are shared with NumPy");

/* Takes over the reference. */
static PyObject *keep(struct lent_value *lent, PyObject *object) {
    if (!object)
        return NULL;
    int result = lent->kept || (lent->kept = PyList_New(0)) ? PyList_Append(lent->kept, object) : -1;
    Py_DECREF(object);
    return result == 0 ? object : NULL;
}

static void *lent_value_room(struct lent_value *lent, size_t size) {
    PyObject *room = keep(lent, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size + 1));
    return room ? PyByteArray_AsString(room) : NULL;
}

/* Inside this file a refusal is a TypeError, which gets its place and its final class on the way out. */
static bool refuse(const char *reason) {
    PyErr_SetString(PyExc_TypeError, reason);
    return false;
}

static bool lend_array(struct lent_value *lent, PyObject *object, unsigned dtype, unsigned flavor,
                       pc_value *value) {
    PyArray_Descr *native = PyArray_DescrFromType(numpy_type_of(dtype));
    PyArrayObject *array =
        (PyArrayObject *)keep(lent, PyArray_FromAny(object, native, 0, 0, NPY_ARRAY_C_CONTIGUOUS, NULL));
    if (!array)
        return false;
    if (PyArray_NDIM(array) > PC_MAX_DIMENSIONS)
        return refuse("an array has at most 8 dimensions");
    value->kind = PC_ARRAY;
    value->as.array = (pc_array){.dtype = (uint8_t)dtype,
                                 .flavor = (uint8_t)flavor,
                                 .ndim = (uint8_t)PyArray_NDIM(array),
                                 .shape = (const uint64_t *)PyArray_DIMS(array),
                                 .data = PyArray_DATA(array)};
    return true;
}

/* Tensors, NumPy scalars and bfloat16. The hook refuses anything else. */
static bool lend_foreign(struct lent_value *lent, PyObject *object, pc_value *value) {
    PyObject *found = keep(lent, PyObject_CallFunctionObjArgs(hooks.as_array, object, NULL));
    PyArrayObject *array;
    int flavor;
    int is_bfloat16;
    if (!found || !PyArg_ParseTuple(found, "O!ip", &PyArray_Type, &array, &flavor, &is_bfloat16))
        return false;
    unsigned dtype = is_bfloat16 ? PC_DTYPE_BFLOAT16 : dtype_of_numpy(PyArray_TYPE(array));
    if (dtype)
        return lend_array(lent, (PyObject *)array, dtype, (unsigned)flavor, value);
    PyErr_Format(PyExc_TypeError, "the dtype %S cannot be stored; convert it to numbers, or to a list",
                 (PyObject *)PyArray_DESCR(array));
    return false;
}

static bool lend_bytes(PyObject *bytes, pc_kind kind, pc_value *value) {
    if (bytes)
        *value = (pc_value){.kind = kind, .as.bytes = {PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)}};
    return bytes != NULL;
}

static bool lend_integer(struct lent_value *lent, PyObject *object, pc_value *value) {
    int overflow;
    *value = (pc_value){.kind = PC_INT, .as.integer = PyLong_AsLongLongAndOverflow(object, &overflow)};
    return !overflow ||
           lend_bytes(keep(lent, PyObject_CallFunctionObjArgs(hooks.integer_to_bytes, object, NULL)),
                      PC_BIG_INT, value);
}

static bool lend_string(PyObject *object, pc_value *value) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(object, &size);
    *value = (pc_value){.kind = PC_STRING, .as.bytes = {text, (size_t)size}};
    return text || refuse("the string has a lone surrogate, which UTF-8 cannot hold");
}

static bool lend(struct lent_value *lent, PyObject *object, unsigned depth, pc_value *value);

/* Notes that the failure lies under a dict's key, or else under an index. */
static bool failed_under(struct lent_value *lent, PyObject *key, Py_ssize_t index) {
    struct raised error = take_raised();
    PyObject *below = lent->path;
    lent->path = key ? PyUnicode_FromFormat("[%.60R]%V", key, below, "")
                     : PyUnicode_FromFormat("[%zd]%V", index, below, "");
    Py_XDECREF(below);
    restore_raised(error);
    return false;
}

static bool lend_pair(struct lent_value *lent, PyObject *pair, unsigned depth, pc_value values[2]) {
    PyObject *key = PyTuple_GetItem(pair, 0);
    if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key)) {
        PyErr_Format(PyExc_TypeError, "a dict's keys must be str or int, not %S", (PyObject *)Py_TYPE(key));
        return false;
    }
    return lend(lent, key, depth, &values[0]) &&
           (lend(lent, PyTuple_GetItem(pair, 1), depth, &values[1]) || failed_under(lent, key, 0));
}

static bool lend_container(struct lent_value *lent, PyObject *object, pc_kind kind, unsigned depth,
                           pc_value *value) {
    if (depth == PC_MAX_DEPTH)
        return refuse("it is nested more than 32 levels deep, or contains itself");
    /* A copy, since a hook lets other threads run, and they may change the original. */
    PyObject *items = keep(lent, kind == PC_DICT ? PyDict_Items(object) : PySequence_List(object));
    if (!items)
        return false;
    Py_ssize_t length = PyList_Size(items);
    size_t count = (size_t)length * (kind == PC_DICT ? 2 : 1);
    pc_value *children = lent_value_room(lent, count * sizeof *children);
    if (!children)
        return false;
    *value = (pc_value){.kind = kind, .as.children = {children, count}};
    for (Py_ssize_t i = 0; i < length; i++) {
        PyObject *item = PyList_GetItem(items, i);
        if (kind == PC_DICT ? !lend_pair(lent, item, depth + 1, &children[2 * i])
                            : !lend(lent, item, depth + 1, &children[i]))
            return kind != PC_DICT && failed_under(lent, NULL, i);
    }
    return true;
}

static bool lend(struct lent_value *lent, PyObject *object, unsigned depth, pc_value *value) {
    unsigned dtype = PyArray_CheckExact(object) ? dtype_of_numpy(PyArray_TYPE((PyArrayObject *)object)) : 0;
    if (dtype)
        return lend_array(lent, object, dtype, PC_FLAVOR_ARRAY, value);
    if (PyLong_CheckExact(object))
        return lend_integer(lent, object, value);
    if (PyUnicode_CheckExact(object))
        return lend_string(object, value);
    if (PyBytes_CheckExact(object))
        return lend_bytes(object, PC_BYTES, value);
    if (PyDict_CheckExact(object))
        return lend_container(lent, object, PC_DICT, depth, value);
    if (PyList_CheckExact(object) || PyTuple_CheckExact(object))
        return lend_container(lent, object, PyList_CheckExact(object) ? PC_LIST : PC_TUPLE, depth, value);
    if (object == Py_None)
        *value = (pc_value){.kind = PC_NULL};
    else if (PyBool_Check(object))
        *value = (pc_value){.kind = PC_BOOL, .as.integer = object == Py_True};
    else if (PyFloat_CheckExact(object))
        *value = (pc_value){.kind = PC_FLOAT, .as.real = {PyFloat_AsDouble(object)}};
    else if (PyComplex_CheckExact(object))
        *value = (pc_value){.kind = PC_COMPLEX,
                            .as.real = {PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object)}};
    else
        return lend_foreign(lent, object, value);
    return true;
}

bool lent_value_init(struct lent_value *lent, PyObject *object, const pc_dataset *dataset, pc_bytes key) {
    *lent = (struct lent_value){0};
    if (lend(lent, object, 0, &lent->value))
        return true;
    if (!PyErr_ExceptionMatches(PyExc_TypeError))
        return false;
    struct raised error = take_raised();
    SCOPED_BUFFER subject = {0};
    if (dataset)
        buffer_printf(&subject, "dataset %s, key %s: ", QUOTE_TEXT(pc_dataset_name(dataset)),
                      QUOTE(slice_of(key.data, key.size)));
    raise_message(PC_BAD_VALUE,
                  PyUnicode_FromFormat("%svalue%V: %S", buffer_text(&subject), lent->path, "", error.value));
    drop_raised(error);
    return false;
}

void lent_value_fini(struct lent_value *lent) {
    Py_XDECREF(lent->kept);
    Py_XDECREF(lent->path);
}

pc_record *record_from_object(PyObject *object) {
    SCOPED_VALUE lent;
    void *bytes = NULL;
    size_t size;
    pc_record *record = NULL;
    if (lent_value_init(&lent, object, NULL, pc_text("")) &&
        succeeded(pc_value_pack(&lent.value, &bytes, &size)))
        succeeded(pc_value_unpack((pc_bytes){bytes, size}, &record));
    free(bytes);
    return record;
}

static json_t *number_from(PyObject *object) {
    double number = PyFloat_AsDouble(object);
    return number > 0 ? json_real(number) : NULL;
}

bool tolerance_from_object(PyObject *object, json_t **tolerance) {
    if (!PyDict_Check(object)) {
        *tolerance = number_from(object);
        return !PyErr_Occurred();
    }
    *tolerance = json_object();
    PyObject *name, *number;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &name, &number);) {
        const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
        if (!text || json_object_set_new(*tolerance, text, number_from(number)) != 0) {
            if (!PyErr_Occurred())
                PyErr_NoMemory();
            return false;
        }
    }
    return true;
}
