/* _native.Manifest: an iterator over a manifest's rows. */
#include "hooks.h"
#include "manifest.h"

typedef struct {
    PyObject_HEAD
    struct manifest *manifest;
} ManifestObject;

static PyObject *manifest_type_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    struct manifest_options options = {.text_optional = true};
    const char *path;
    if (!PyArg_ParseTuple(arguments, "yzzzz", &path, &options.layout, &options.columns, &options.key,
                          &options.encoding))
        return NULL;
    ManifestObject *self = (ManifestObject *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    status_t status;
    WITHOUT_GIL(status = manifest_new(path, &options, &self->manifest));
    if (status == ST_OK)
        return (PyObject *)self;
    raise_status(status);
    Py_DECREF(self);
    return NULL;
}

static void manifest_dealloc(ManifestObject *self) {
    manifest_free(self->manifest);
    release_object((PyObject *)self);
}

#define SLICE(slice) ((slice).size ? (const char *)(slice).data : ""), (Py_ssize_t)(slice).size

/* Gives the line, the key, the text or None, the problem, and each column's name, value and `is_json`. */
static PyObject *manifest_iternext(ManifestObject *self) {
    struct manifest_row row;
    status_t status = manifest_next(self->manifest, &row);
    if (status != ST_OK)
        return status == ST_MISS ? NULL : raise_status(status);
    PyObject *columns = PyList_New((Py_ssize_t)row.column_count);
    for (size_t i = 0; columns && i < row.column_count; i++) {
        const struct manifest_column *column = &row.columns[i];
        PyObject *item = Py_BuildValue("y#s#i", SLICE(column->name), SLICE(column->value), column->is_json);
        if (!item || PyList_SetItem(columns, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(columns);
    }
    PyObject *text =
        manifest_has_text(self->manifest) ? Py_BuildValue("s#", SLICE(row.text)) : Py_NewRef(Py_None);
    return Py_BuildValue("ns#NyN", (Py_ssize_t)row.line, SLICE(row.key), text, row.problem, columns);
}

static PyObject *manifest_get_notes(ManifestObject *self, PyObject *unused) {
    (void)unused;
    struct slice notes = manifest_notes(self->manifest);
    return Py_BuildValue("y#", SLICE(notes));
}

static PyMethodDef methods[] = {{"notes", METHOD(manifest_get_notes), METH_NOARGS, NULL}, {0}};

static PyType_Slot slots[] = {{Py_tp_new, manifest_type_new},  {Py_tp_dealloc, manifest_dealloc},
                              {Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, manifest_iternext},
                              {Py_tp_methods, methods},        {0}};

PyType_Spec manifest_spec = {"phonocache._native.Manifest", sizeof(ManifestObject), 0, Py_TPFLAGS_DEFAULT,
                             slots};
