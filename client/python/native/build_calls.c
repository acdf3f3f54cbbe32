/* The module's functions on a handle's builds. */
#include "builds.h"
#include "values.h"

static PyObject *open_builds(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    const char *project, *head_text;
    int is_pinned, has_settings;
    if (!PyArg_ParseTuple(arguments, "O!yppz", dataset_type, &self, &project, &is_pinned, &has_settings,
                          &head_text))
        return NULL;
    json_auto_t *head = head_text ? json_loads(head_text, 0, NULL) : NULL;
    return none_or_raise(WITHOUT_GIL(
        builds_open(self->dataset, &(struct reader_place){project, is_pinned, has_settings, head})));
}

static PyObject *ignore_builds(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    builds_ignore(self->dataset);
    Py_RETURN_NONE;
}

static PyObject *find_settings(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    const char *text;
    if (!PyArg_ParseTuple(arguments, "O!s", dataset_type, &self, &text))
        return NULL;
    json_auto_t *settings = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    SCOPED_MEMORY char *config = NULL;
    pc_status status = PC_OK;
    if (!self->other && !self->has_written)
        status = WITHOUT_GIL(builds_find_settings(self->dataset, settings, &config));
    return succeeded(status) ? Py_BuildValue("z", config) : NULL;
}

static PyObject *read_from(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    PyObject *other;
    if (!PyArg_ParseTuple(arguments, "O!O!", dataset_type, &self, dataset_type, &other))
        return NULL;
    dataset_read_from(self, other);
    Py_RETURN_NONE;
}

static PyObject *turn_to_own(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    dataset_turn_to_own(self);
    Py_RETURN_NONE;
}

static PyObject *check_whole(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    return none_or_raise(WITHOUT_GIL(builds_check_whole(self->dataset)));
}

static PyObject *check_sample(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(arguments, "O!n", dataset_type, &self, &rows))
        return NULL;
    return none_or_raise(WITHOUT_GIL(builds_check_sample(self->dataset, (size_t)rows)));
}

static PyObject *default_keys(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    int without_stale;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!pO!", dataset_type, &self, &without_stale, key_list_type, &keys))
        return NULL;
    return none_or_raise(WITHOUT_GIL(builds_default_keys(self->dataset, without_stale, keys->list)));
}

static PyObject *save_job(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    SCOPED_BUFFER saved = {0};
    job_save(&saved);
    return succeeded(buffer_status(&saved)) ? bytes_of(buffer_slice(&saved)) : NULL;
}

static PyObject *restore_job(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct slice saved;
    return PyArg_ParseTuple(arguments, "y#", INTO(saved)) ? none_or_raise(job_restore(saved)) : NULL;
}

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
