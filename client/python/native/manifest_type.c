/* _native.Manifest: an iterator over a manifest's rows. */
#include "checksum.h"
#include "manifest.h"
#include "native.h"

typedef struct {
    PyObject_HEAD
    struct manifest *manifest;
    PyObject *names[512]; /* by their hash */
} ManifestObject;

static PyObject *manifest_type_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    struct manifest_options options = {.text_optional = true, .reads_object = true};
    const char *path;
    if (!PyArg_ParseTuple(arguments, "yzzzz", &path, &options.layout, &options.columns, &options.key,
                          &options.encoding))
        return NULL;
    ManifestObject *self = (ManifestObject *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    pc_status status = WITHOUT_GIL(manifest_new(path, &options, &self->manifest));
    if (status == ST_OK)
        return (PyObject *)self;
    raise_status(status);
    Py_DECREF(self);
    return NULL;
}

static void manifest_dealloc(ManifestObject *self) {
    manifest_free(self->manifest);
    for (size_t i = 0; i < COUNT_OF(self->names); i++)
        Py_XDECREF(self->names[i]);
    release_object((PyObject *)self);
}

#define SLICE(slice) ((slice).size ? (const char *)(slice).data : ""), (Py_ssize_t)(slice).size

static PyObject *text_of(struct slice text) {
    return PyUnicode_FromStringAndSize(SLICE(text));
}

/* Takes over both. The first value of a name stays. */
static bool add_item(PyObject *dict, PyObject *name, PyObject *value) {
    int found = name && value ? PyDict_Contains(dict, name) : -1;
    bool added = found > 0 || (found == 0 && PyDict_SetItem(dict, name, value) == 0);
    Py_XDECREF(name);
    Py_XDECREF(value);
    return added;
}

/* Rows share their names, which saves their making and hashing. */
static PyObject *name_of(ManifestObject *self, struct slice name) {
    PyObject **kept = &self->names[checksum_64(name, 0) % COUNT_OF(self->names)];
    Py_ssize_t size = 0;
    const char *text = *kept ? PyUnicode_AsUTF8AndSize(*kept, &size) : NULL;
    if (PyErr_Occurred())
        return NULL;
    if (!text || !slice_equal(name, slice_of(text, (size_t)size))) {
        Py_XDECREF(*kept);
        *kept = text_of(name);
    }
    return Py_XNewRef(*kept);
}

static PyObject *value_of(ManifestObject *self, json_t *value);

static PyObject *list_of(ManifestObject *self, const json_t *array) {
    PyObject *list = PyList_New((Py_ssize_t)json_array_size(array));
    for (size_t i = 0; list && i < json_array_size(array); i++) {
        PyObject *item = value_of(self, json_array_get(array, i));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted, as a function gets it from the command. The order is part of a row's source. */
static PyObject *dict_of(ManifestObject *self, json_t *object) {
    const char **names = (const char **)malloc((json_object_size(object) + 1) * sizeof *names);
    if (!names)
        return PyErr_NoMemory();
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        names[count++] = json_object_iter_key(at);
    qsort((void *)names, count, sizeof *names, by_name);
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < count; i++) {
        PyObject *item = value_of(self, json_object_iter_value(json_object_key_to_iter(names[i])));
        if (!item || !add_item(dict, name_of(self, slice_of_text(names[i])), item))
            Py_CLEAR(dict);
    }
    free((void *)names);
    return dict;
}

/* It may stand for a number, as in json_numbers.h. */
static PyObject *object_of(ManifestObject *self, json_t *object) {
    if (json_object_size(object) != 1)
        return dict_of(self, object);
    const char *real = json_string_value(json_object_get(object, "$float"));
    const char *hex = json_string_value(json_object_get(object, "$int"));
    if (real)
        return PyObject_CallFunction((PyObject *)&PyFloat_Type, "s", real);
    return hex ? PyLong_FromString(hex, NULL, 16) : dict_of(self, object);
}

static PyObject *value_of(ManifestObject *self, json_t *value) {
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return object_of(self, value);
    case JSON_ARRAY:
        return list_of(self, value);
    case JSON_STRING:
        return text_of(slice_of(json_string_value(value), json_string_length(value)));
    case JSON_INTEGER:
        return PyLong_FromLongLong(json_integer_value(value));
    case JSON_REAL:
        return PyFloat_FromDouble(json_real_value(value));
    case JSON_NULL:
        return Py_NewRef(Py_None);
    default:
        return PyBool_FromLong(json_is_true(value));
    }
}

static bool add_column(ManifestObject *self, PyObject *dict, struct slice name, PyObject *value) {
    return value && add_item(dict, name_of(self, name), value);
}

static bool fill(ManifestObject *self, PyObject *dict, const struct manifest_row *row) {
    bool has_text = manifest_has_text(self->manifest);
    if (!add_column(self, dict, slice_of_text("key"), text_of(row->key)) ||
        (has_text && !add_column(self, dict, slice_of_text("text"), text_of(row->text))))
        return false;
    json_t *object = (json_t *)row->object;
    void *at = json_object_iter(object);
    for (size_t i = 0; i < row->column_count; i++, at = json_object_iter_next(object, at)) {
        const struct manifest_column *column = &row->columns[i];
        if (slice_is(column->name, "key") || (has_text && slice_is(column->name, "text")))
            continue;
        if (!add_column(self, dict, column->name,
                        column->is_json ? value_of(self, json_object_iter_value(at))
                                        : text_of(column->value)))
            return false;
    }
    return true;
}

/* Gives a dict, or for a bad row its line, its key and the problem. */
static PyObject *manifest_iternext(ManifestObject *self) {
    struct manifest_row row;
    status_t status = manifest_next(self->manifest, &row);
    if (status != ST_OK)
        return status == ST_MISS ? NULL : raise_status(status);
    if (row.problem)
        return Py_BuildValue("ns#y", (Py_ssize_t)row.line, SLICE(row.key), row.problem);
    PyObject *dict = PyDict_New();
    if (dict && !fill(self, dict, &row))
        Py_CLEAR(dict);
    return dict;
}

static PyObject *manifest_get_notes(ManifestObject *self, PyObject *Py_UNUSED(unused)) {
    struct slice notes = manifest_notes(self->manifest);
    return Py_BuildValue("y#", SLICE(notes));
}

static PyMethodDef methods[] = {{"notes", METHOD(manifest_get_notes), METH_NOARGS, NULL}, {0}};

static PyType_Slot slots[] = {{Py_tp_new, manifest_type_new},  {Py_tp_dealloc, manifest_dealloc},
                              {Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, manifest_iternext},
                              {Py_tp_methods, methods},        {0}};

PyType_Spec manifest_spec = {"phonocache._native.Manifest", sizeof(ManifestObject), 0, Py_TPFLAGS_DEFAULT,
                             slots};
