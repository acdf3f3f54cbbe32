#include "traces.h"

#include <sys/stat.h>
#include <unistd.h>

#include "checksum.h"
#include "queries.h"
#include "user_files.h"

/* The entry borrows from the result. */
static PyObject *parse_name(PyObject *name, struct trace_entry *entry) {
    PyObject *bytes = PyUnicode_EncodeFSDefault(name);
    if (!bytes)
        return NULL;
    struct slice all = slice_of(PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes));
    bool fits = all.size && all.size <= MAX_TRACE_NAME_SIZE;
    *entry =
        (struct trace_entry){fits ? all.data[0] : TRACE_UNKNOWN, fits ? slice_after(all, 1) : NO_SLICE, 0};
    return bytes;
}

bool trace_from_dict(PyObject *inputs, struct buffer *trace) {
    PyObject *name, *digest;
    for (Py_ssize_t at = 0; PyDict_Next(inputs, &at, &name, &digest);) {
        struct trace_entry entry;
        PyObject *bytes = parse_name(name, &entry);
        if (!bytes)
            return false;
        entry.digest = PyLong_AsUnsignedLongLongMask(digest);
        trace_append(trace, entry);
        Py_DECREF(bytes);
    }
    return !PyErr_Occurred() && succeeded(buffer_status(trace));
}

PyObject *dict_from_trace(struct slice trace) {
    PyObject *inputs = PyDict_New();
    for (struct trace_entry entry; inputs && trace_next(&trace, &entry);) {
        SCOPED_OBJECT *rest =
            PyUnicode_DecodeFSDefaultAndSize((const char *)entry.name.data, (Py_ssize_t)entry.name.size);
        SCOPED_OBJECT *name = rest ? PyUnicode_FromFormat("%c%U", entry.kind, rest) : NULL;
        SCOPED_OBJECT *digest = name ? PyLong_FromUnsignedLongLong(entry.digest) : NULL;
        if (!digest || PyDict_SetItem(inputs, name, digest) != 0)
            Py_CLEAR(inputs);
    }
    return inputs;
}

bool note_read(DatasetObject *dataset, enum trace_kind kind, PyObject *keys) {
    if (!is_tracing())
        return true;
    if (PyErr_Occurred())
        return false;
    PyObject *done = PyObject_CallFunction(hooks.note_read, "OCN", dataset, (int)kind,
                                           keys && PyUnicode_Check(keys) ? PyTuple_Pack(1, keys)
                                                                         : Py_NewRef(keys ? keys : Py_None));
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *digest_of_input(PyObject *Py_UNUSED(module), PyObject *arguments) {
    CacheObject *cache;
    const char *project;
    PyObject *name;
    struct trace_entry entry;
    PyObject *bytes = PyArg_ParseTuple(arguments, "O!yU", cache_type, &cache, &project, &name)
                          ? parse_name(name, &entry)
                          : NULL;
    if (!bytes)
        return NULL;
    pc_status status = WITHOUT_GIL(input_digest(&(struct origin){cache->cache, project, "", NULL}, entry.kind,
                                                entry.name, &entry.digest));
    Py_DECREF(bytes);
    return status == PC_OK ? PyLong_FromUnsignedLongLong(entry.digest)
                           : none_or_raise(status == PC_INTERRUPTED ? status : PC_OK);
}

static PyObject *digests_of_values(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    PyObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!O", dataset_type, &self, &keys))
        return NULL;
    SCOPED_QUERIES list;
    if (!query_list_init(&list, self, keys, Py_None))
        return NULL;
    SCOPED_OBJECT *digests = PyArray_SimpleNew(1, &(npy_intp){(npy_intp)list.count}, NPY_UINT64);
    if (!digests)
        return NULL;
    uint64_t *data = PyArray_DATA((PyArrayObject *)digests);
    pc_status status = WITHOUT_GIL(dataset_value_digests(self->dataset, list.queries, list.count, data));
    return status == PC_NO_DATASET || succeeded(status) ? Py_NewRef(digests) : NULL;
}

static PyObject *digest_of_dataset(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    if (!PyArg_ParseTuple(arguments, "O!", dataset_type, &self))
        return NULL;
    uint64_t digest;
    pc_status status = WITHOUT_GIL(dataset_digest(self->dataset, &digest));
    return status == PC_NO_DATASET || succeeded(status) ? PyLong_FromUnsignedLongLong(digest) : NULL;
}

static PyObject *find_entries(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    int kind;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!CO!", dataset_type, &self, &kind, key_list_type, &keys))
        return NULL;
    SCOPED_BUFFER digests = {0};
    pc_status status =
        WITHOUT_GIL(dataset_find_entries(self->dataset, (enum trace_kind)kind, keys->list, &digests));
    return succeeded(status) ? bytes_of(buffer_slice(&digests)) : NULL;
}

/* Unlike os.path.isfile(), it is not seen as an inquiry, and makes no exception for each text that is no
 * path. */
static PyObject *is_file(PyObject *Py_UNUSED(module), PyObject *text) {
    PyObject *bytes = NULL;
    struct stat found;
    int status = -1;
    if (PyUnicode_FSConverter(text, (void *)&bytes)) {
        const char *path = PyBytes_AsString(bytes);
        status = WITHOUT_GIL(stat(path, &found));
    }
    PyErr_Clear();
    Py_XDECREF(bytes);
    return PyBool_FromLong(status == 0 && S_ISREG(found.st_mode));
}

static ssize_t read_start(const char *path, void *to, size_t most) {
    int fd = user_file_open(path);
    ssize_t size = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, to, most));
    user_file_close(fd);
    return size;
}

/* Its first 64 KiB, or nothing if it cannot be read. Unlike open(), it leaves the process's locks. */
static PyObject *start_of_file(PyObject *Py_UNUSED(module), PyObject *path) {
    enum { MOST = 1 << 16 };
    SCOPED_MEMORY uint8_t *start = scoped_calloc(MOST, 1);
    if (!start)
        return PyErr_NoMemory();
    const char *name = PyBytes_AsString(path);
    if (!name)
        return NULL;
    ssize_t size = WITHOUT_GIL(read_start(name, start, MOST));
    return bytes_of(slice_of(start, size < 0 ? 0 : (size_t)size));
}

static PyObject *trace_bytes(PyObject *Py_UNUSED(module), PyObject *inputs) {
    SCOPED_BUFFER trace = {0};
    return trace_from_dict(inputs, &trace) ? bytes_of(buffer_slice(&trace)) : NULL;
}

enum { MOST_LEAVES = 256, LEAF_DEPTH = 4 };

static bool add_leaves(PyObject *found, PyObject *value, long depth, PyObject *others) {
    if (PyUnicode_CheckExact(value))
        return PyList_Append(found, value) == 0;
    if (PyFloat_CheckExact(value) || value == Py_None || PyArray_CheckExact(value))
        return true;
    bool is_container = PyDict_Check(value) || PyList_Check(value) || PyTuple_Check(value);
    if (is_container &&
        (depth >= LEAF_DEPTH || (PyDict_Check(value) ? PyDict_Size(value) : Py_SIZE(value)) > MOST_LEAVES))
        return true;
    /* A copy, since other threads run while `others` does. */
    PyObject *items = PyDict_Check(value) ? PyDict_Values(value)
                      : is_container      ? PySequence_List(value)
                                          : PyObject_CallFunction(others, "Ol", value, depth);
    bool is_added = items != NULL;
    for (Py_ssize_t i = 0; is_added && i < PyList_Size(items); i++)
        is_added = add_leaves(found, PyList_GetItem(items, i), depth + 1, others);
    Py_XDECREF(items);
    return is_added;
}

static PyObject *leaves(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    PyObject *found =
        count == 3 ? PyList_New(0) : PyErr_Format(PyExc_TypeError, "leaves takes three arguments");
    if (found && !add_leaves(found, arguments[0], PyLong_AsLong(arguments[1]), arguments[2]))
        Py_CLEAR(found);
    return found;
}

static PyObject *trace_kinds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
#define FORMAT_OF(constant, code, noun) "sC"
#define PAIR_OF(constant, code, noun) , #constant, (code)
    return Py_BuildValue("{" TRACE_KINDS(FORMAT_OF) "}" TRACE_KINDS(PAIR_OF));
}

PyMethodDef trace_calls[] = {
    CALL(digest_of_input),
    CALL(digests_of_values),
    CALL(digest_of_dataset),
    CALL(find_entries),
    {"is_file", is_file, METH_O, NULL},
    {"start_of_file", start_of_file, METH_O, NULL},
    {"trace_bytes", trace_bytes, METH_O, NULL},
    {"leaves", METHOD(leaves), METH_FASTCALL, NULL},
    {"trace_kinds", trace_kinds, METH_NOARGS, NULL},
    {0},
};
