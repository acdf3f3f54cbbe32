#include "round_type.h"

#include <math.h>

#include "builds.h"
#include "checksum.h"
#include "row_call.h"

/* A larger row waits in the host's file, whose room is used again. */
enum { MAX_PLAIN_SIZE = 4096 };

typedef struct {
    PyObject_HEAD
    PyObject *cache;
    struct buffer rows; /* each is a struct hosted_row, and then the bytes of its slices */
    struct row_call call;
    PyObject *spelt; /* a list of the texts that the call borrows for its numbers */
    size_t room;
    bool has_controls;
} RoundObject;

static PyObject *round_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *cache;
    RoundObject *self = PyArg_ParseTuple(arguments, "O!", cache_type, &cache)
                            ? (RoundObject *)PyType_GenericAlloc(type, 0)
                            : NULL;
    if (!self)
        return NULL;
    self->cache = Py_NewRef(cache);
    if (!(self->spelt = PyList_New(0)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void round_dealloc(RoundObject *self) {
    buffer_fini(&self->rows);
    row_call_fini(&self->call);
    Py_XDECREF(self->spelt);
    Py_XDECREF(self->cache);
    release_object((PyObject *)self);
}

#define PARTS_OF(row) {&(row).key, &(row).text, &(row).request, &(row).files, &(row).problem}

static bool keep_row(RoundObject *self, struct hosted_row row) {
    buffer_append(&self->rows, &row, sizeof row);
    const struct slice *parts[] = PARTS_OF(row);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_append(&self->rows, parts[i]->data, parts[i]->size);
    return succeeded(buffer_status(&self->rows));
}

status_t round_hand_over(PyObject *rows, struct round *round) {
    struct buffer *kept = &((RoundObject *)rows)->rows;
    struct slice rest = buffer_slice(kept);
    kept->size = 0;
    for (struct hosted_row row; rest.size;) {
        memcpy(&row, rest.data, sizeof row);
        rest = slice_after(rest, sizeof row);
        struct slice *parts[] = PARTS_OF(row);
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            parts[i]->data = rest.data;
            rest = slice_after(rest, parts[i]->size);
        }
        TRY(round->add(round, &row));
    }
    return ST_OK;
}

/* ---- A row that Python has described ---- */

/* Each is a path, and its digest if the source stands for it. */
static bool note_files(PyObject *files, struct buffer *notes) {
    for (Py_ssize_t i = 0; i < PyList_Size(files); i++) {
        const char *path, *digest;
        Py_ssize_t sizes[2];
        if (!PyArg_ParseTuple(PyList_GetItem(files, i), "y#y#", &path, &sizes[0], &digest, &sizes[1]))
            return false;
        trace_append(notes,
                     (struct trace_entry){sizes[1] ? NOTE_FILE : NOTE_READ, slice_of(path, (size_t)sizes[0]),
                                          source_start(slice_of(digest, (size_t)sizes[1]))});
    }
    return true;
}

static PyObject *round_add(RoundObject *self, PyObject *arguments) {
    struct hosted_row row = {0};
    struct slice source, meaning;
    PyObject *files;
    int is_witness;
    row_call_clear(&self->call);
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#dy#O!y#p", INTO(row.key), INTO(row.text), INTO(row.request),
                          INTO(source), &row.length, INTO(row.problem), &PyList_Type, &files, INTO(meaning),
                          &is_witness) ||
        !note_files(files, &self->call.files))
        return NULL;
    if (meaning.size)
        row_call_note_rest(&self->call.files, meaning);
    memcpy(row.source.digest, source.data, smaller(source.size, sizeof row.source.digest));
    row.files = buffer_slice(&self->call.files);
    row.is_witness = is_witness;
    return succeeded(buffer_status(&self->call.files)) && keep_row(self, row) ? Py_NewRef(Py_None) : NULL;
}

/* ---- A dict of texts and numbers ---- */

/* These all give false, perhaps with an exception, for what is not plain. */
static bool borrow_text(PyObject *text, struct slice *slice) {
    return PyUnicode_CheckExact(text) &&
           (slice->data = (const uint8_t *)PyUnicode_AsUTF8AndSize(text, (Py_ssize_t *)&slice->size));
}

/* Python's JSON spells them otherwise than the library's does, and stored sources rest on each spelling. */
static bool has_controls(struct slice text) {
    bool found = false;
    for (size_t i = 0; i < text.size; i++)
        found |= text.data[i] < 0x20 || text.data[i] == 0x7f;
    for (const uint8_t *at; !found && text.size && (at = memchr(text.data, 0xc2, text.size));) {
        found = at[1] <= 0x9f;
        text = slice_after(text, (size_t)(at - text.data) + 1);
    }
    return found;
}

static bool borrow_number(RoundObject *self, PyObject *value, struct slice *json) {
    int overflow = 0;
    if (PyLong_CheckExact(value))
        (void)PyLong_AsLongLongAndOverflow(value, &overflow);
    else if (!PyFloat_CheckExact(value) || !isfinite(PyFloat_AsDouble(value)))
        return false;
    PyObject *text = overflow ? NULL : PyObject_Repr(value);
    bool is_kept = text && PyList_Append(self->spelt, text) == 0 && borrow_text(text, json);
    Py_XDECREF(text);
    return is_kept;
}

static bool add_value(RoundObject *self, struct buffer *list, struct argument argument, PyObject *value) {
    if (PyUnicode_CheckExact(value)) {
        if (!borrow_text(value, &argument.value) || argument.value.size > self->room)
            return false;
        self->room -= argument.value.size;
        self->has_controls |= has_controls(argument.value);
    } else if (argument.kind == ARGUMENT_FILE) {
        return false;
    } else {
        argument.kind = ARGUMENT_CANONICAL;
        argument.value = slice_of_text(value == Py_None ? "null" : value == Py_True ? "true" : "false");
        if (value != Py_None && !PyBool_Check(value) && !borrow_number(self, value, &argument.value))
            return false;
    }
    row_call_add(list, argument);
    return true;
}

static bool add_cells(RoundObject *self, PyObject *row) {
    PyObject *name, *value;
    self->call.cells.size = 0;
    for (Py_ssize_t at = 0; PyDict_Next(row, &at, &name, &value);) {
        struct argument cell = {0};
        if (!borrow_text(name, &cell.column) || !add_value(self, &self->call.cells, cell, value))
            return false;
    }
    return true;
}

static bool is_blank(PyObject *text, struct slice bytes) {
    if (bytes.size && bytes.data[0] > ' ' && bytes.data[0] < 0x80)
        return false;
    PyObject *verdict = PyObject_CallMethod(text, "isspace", NULL);
    Py_XDECREF(verdict);
    return !bytes.size || verdict != Py_False;
}

/* `part` is as `Form` in _building/rows.py has it. */
static bool add_argument(RoundObject *self, PyObject *part, PyObject *row, PyObject *key, PyObject *audio) {
    PyObject *parameter = PyTuple_GetItem(part, 0), *column = PyTuple_GetItem(part, 1);
    struct argument argument = {.kind = PyTuple_GetItem(part, 2) == Py_True ? ARGUMENT_FILE : ARGUMENT_TEXT};
    if ((parameter != Py_None && !borrow_text(parameter, &argument.parameter)) ||
        !borrow_text(column, &argument.column))
        return false;
    if (slice_is(argument.column, WHOLE_ROW)) {
        argument.kind = ARGUMENT_ROW;
        row_call_add(&self->call.list, argument);
        return add_cells(self, row);
    }
    PyObject *value =
        audio != Py_None && slice_is(argument.column, "audio") ? audio : PyDict_GetItemWithError(row, column);
    value = value ? value : key;
    struct slice text;
    return !(slice_is(argument.column, "text") && borrow_text(value, &text) && is_blank(value, text)) &&
           add_value(self, &self->call.list, argument, value);
}

static PyObject *text_name;

/* Takes the form, the row, its key or None to name it by its source, its length, and its audio or None. */
static PyObject *round_add_plain(RoundObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 5 || !PyTuple_Check(arguments[0]) || !PyDict_CheckExact(arguments[1]))
        return PyErr_Format(PyExc_TypeError, "add_plain takes a form, a dict, a key, a length and a path");
    PyObject *form = arguments[0], *given = arguments[1], *key = arguments[2];
    if (!text_name && !(text_name = PyUnicode_InternFromString("text")))
        return NULL;
    row_call_clear(&self->call);
    if (PyList_Size(self->spelt))
        PyList_SetSlice(self->spelt, 0, PY_SSIZE_T_MAX, NULL);
    self->room = MAX_PLAIN_SIZE;
    self->has_controls = false;
    struct hosted_row row = {.length = PyFloat_AsDouble(arguments[3])};
    PyObject *text = PyDict_GetItemWithError(given, text_name);
    bool is_plain = (key == Py_None || borrow_text(key, &row.key)) &&
                    (!text || !PyUnicode_Check(text) || borrow_text(text, &row.text));
    bool has_files = false;
    for (Py_ssize_t i = 0; is_plain && i < PyTuple_Size(form); i++) {
        has_files |= PyTuple_GetItem(PyTuple_GetItem(form, i), 2) == Py_True;
        is_plain = add_argument(self, PyTuple_GetItem(form, i), given, key, arguments[4]);
    }
    if (!is_plain || PyErr_Occurred() || (self->has_controls && !row_call_is_lone_text(&self->call))) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    /* Another thread may change the row while the files are read, so a copy holds on to its values. */
    PyObject *held = has_files ? PyDict_Copy(given) : NULL;
    PyThreadState *thread = held ? PyEval_SaveThread() : NULL;
    status_t status = row_call_describe(&self->call, ((CacheObject *)self->cache)->cache, row.key, row.text);
    if (thread)
        PyEval_RestoreThread(thread);
    struct digest_text name = checksum_text(self->call.source.digest);
    row.key = key == Py_None ? slice_of_text(name.text) : row.key;
    row.request = buffer_slice(&self->call.request);
    row.files = buffer_slice(&self->call.files);
    row.source = self->call.source;
    is_plain = status != ST_BAD_VALUE;
    bool is_kept = is_plain && succeeded(status) && keep_row(self, row);
    Py_XDECREF(held);
    return is_kept ? bytes_of_source(row.source) : is_plain ? NULL : Py_NewRef(Py_None);
}

static PyObject *round_size(RoundObject *self, PyObject *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(self->rows.size);
}

static PyMethodDef methods[] = {{"add", METHOD(round_add), METH_VARARGS, NULL},
                                {"add_plain", METHOD(round_add_plain), METH_FASTCALL, NULL},
                                {"size", METHOD(round_size), METH_NOARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, round_new}, {Py_tp_dealloc, round_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec round_spec = {"phonocache._native.Round", sizeof(RoundObject), 0, Py_TPFLAGS_DEFAULT, slots};
