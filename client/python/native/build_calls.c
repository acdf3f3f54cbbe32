#include "build_calls.h"

#include "from_record.h"
#include "hooks.h"

json_t *definitions_read(const char *path, const json_t *names) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *pending[3];
    PyErr_Fetch(&pending[0], &pending[1], &pending[2]);
    PyObject *text = PyObject_CallFunction(hooks.read_definitions, "yN", path, text_of_json(names));
    const char *data = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    json_t *digests = data ? json_loads(data, 0, NULL) : NULL;
    Py_XDECREF(text);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Restore(pending[0], pending[1], pending[2]);
    PyGILState_Release(gil);
    return digests;
}

static PyObject *open_builds(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    const char *project, *head_text;
    int is_pinned, has_settings;
    if (!PyArg_ParseTuple(arguments, "O!yppz", dataset_type, &self, &project, &is_pinned, &has_settings,
                          &head_text))
        return NULL;
    json_auto_t *head = head_text ? json_loads(head_text, 0, NULL) : NULL;
    pc_status status;
    WITHOUT_GIL(
        status = builds_open(self->dataset, &(struct reader_place){project, is_pinned, has_settings, head}));
    return none_or_raise(status);
}

static PyObject *ignore_builds(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    builds_ignore(self->dataset);
    Py_RETURN_NONE;
}

static PyObject *find_settings(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    const char *text;
    if (!PyArg_ParseTuple(arguments, "O!s", dataset_type, &self, &text))
        return NULL;
    json_auto_t *settings = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    char *config = NULL;
    pc_status status = PC_OK;
    if (!self->other && !self->has_written)
        WITHOUT_GIL(status = builds_find_settings(self->dataset, settings, &config));
    PyObject *found = succeeded(status) ? Py_BuildValue("z", config) : NULL;
    free(config);
    return found;
}

/* Other threads may be using either, so both live as long as the handle. */
static void swap(DatasetObject *self) {
    DatasetObject *other = (DatasetObject *)self->other;
    pc_dataset *own = self->dataset;
    self->dataset = other->dataset;
    other->dataset = own;
}

static PyObject *read_from(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    PyObject *other;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, dataset_type, &other))
        return NULL;
    if (!self->other && !self->has_written) {
        self->other = Py_NewRef(other);
        swap(self);
    }
    Py_RETURN_NONE;
}

void dataset_turn_to_own(DatasetObject *self) {
    if (self->other && !self->has_written)
        swap(self);
    self->has_written = true;
}

static PyObject *turn_to_own(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    dataset_turn_to_own(self);
    Py_RETURN_NONE;
}

static PyObject *check_whole(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = builds_check_whole(self->dataset));
    return none_or_raise(status);
}

static PyObject *check_sample(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(arguments, "O!n", dataset_type, &self, &rows))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = builds_check_sample(self->dataset, (size_t)rows));
    return none_or_raise(status);
}

static PyObject *default_keys(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    int without_stale;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!pO!", dataset_type, &self, &without_stale, key_list_type, &keys))
        return NULL;
    pc_status status;
    WITHOUT_GIL(status = builds_default_keys(self->dataset, without_stale, keys->list));
    return none_or_raise(status);
}

static PyObject *save_job(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    struct buffer saved = {0};
    job_save(&saved);
    PyObject *bytes = succeeded(buffer_status(&saved))
                          ? PyBytes_FromStringAndSize((const char *)saved.data, (Py_ssize_t)saved.size)
                          : NULL;
    buffer_fini(&saved);
    return bytes;
}

static PyObject *restore_job(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *saved;
    Py_ssize_t size;
    return PyArg_ParseTuple(arguments, "y#", &saved, &size)
               ? none_or_raise(job_restore(slice_of(saved, (size_t)size)))
               : NULL;
}

#define CALL(name) {#name, name, METH_VARARGS, NULL}

PyMethodDef build_calls[] = {CALL(open_builds),
                             CALL(ignore_builds),
                             CALL(find_settings),
                             CALL(read_from),
                             CALL(turn_to_own),
                             CALL(check_whole),
                             CALL(check_sample),
                             CALL(default_keys),
                             CALL(save_job),
                             CALL(restore_job),
                             {0}};
