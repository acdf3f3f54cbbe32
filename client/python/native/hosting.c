/* Each of the builder's callbacks is a method of `Host` in _native.pyi. */
#include "values.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "builder.h"
#include "builds.h"
#include "clock.h"
#include "json_fields.h"
#include "round_type.h"
#include "row_call.h"
#include "scratch_file.h"

enum { QUIET_MS = 50 };

struct hosting {
    PyObject *host;
    /* What a callback raised. It waits here, so that finished rows can still be stored. */
    struct raised error;
    uint64_t advanced_ms, asked_ms;
    bool has_read_ahead;
};

/* Ends a callback's time with the GIL, and releases its result. */
static status_t leave(struct hosting *hosting, PyGILState_STATE gil, PyObject *result) {
    Py_XDECREF(result);
    if (PyErr_Occurred() && !hosting->error.type)
        hosting->error = take_raised();
    PyErr_Clear();
    PyGILState_Release(gil);
    return hosting->error.type ? fail(ST_INTERRUPTED, "interrupted") : ST_OK;
}

/* Calls a method that gives nothing. `format` makes the tuple of its arguments, as for Py_BuildValue(). */
static void notify(struct hosting *hosting, const char *name, const char *format, ...) {
    PyGILState_STATE gil = PyGILState_Ensure();
    va_list given;
    va_start(given, format);
    PyObject *arguments = PyErr_Occurred() ? NULL : Py_VaBuildValue(format, given);
    va_end(given);
    /* A lone tuple stands for all the arguments. */
    leave(hosting, gil, arguments ? PyObject_CallMethod(hosting->host, name, "N", arguments) : NULL);
}

/* These serve "O&" in such a format, since no object can be made before the GIL is taken. */
static PyObject *from_slice(const struct slice *text) {
    return PyUnicode_DecodeUTF8((const char *)text->data, (Py_ssize_t)text->size, "replace");
}

static PyObject *from_text(const char *text) {
    struct slice slice = slice_of_text(text);
    return from_slice(&slice);
}

static void say(void *hosting, const char *line) {
    notify(hosting, "say", "(O&)", from_text, line);
}

/* Other threads may hold the GIL for milliseconds, so it is not taken for every row. */
static bool is_due(uint64_t *last_ms) {
    uint64_t now_ms = clock_coarse_ms();
    bool due = now_ms - *last_ms >= QUIET_MS;
    *last_ms = due ? now_ms : *last_ms;
    return due;
}

static bool is_interrupted(void *context) {
    struct hosting *hosting = context;
    if (!hosting->error.type && is_due(&hosting->asked_ms)) {
        PyGILState_STATE gil = PyGILState_Ensure();
        if (!PyErr_Occurred())
            PyErr_CheckSignals();
        leave(hosting, gil, NULL);
    }
    return hosting->error.type != NULL;
}

static void ignore_progress(void *Py_UNUSED(context), struct progress *Py_UNUSED(progress)) {
}

static void ignore_stage(void *Py_UNUSED(context), enum stage Py_UNUSED(stage)) {
}

static void advance(void *context, size_t settled, size_t computed, size_t total) {
    struct hosting *hosting = context;
    if (is_due(&hosting->advanced_ms))
        notify(hosting, "advance", "(nnn)", (Py_ssize_t)settled, (Py_ssize_t)computed, (Py_ssize_t)total);
}

static status_t start_worker(void *context, size_t threads, struct worker *worker) {
    struct hosting *hosting = context;
    *worker = (struct worker){0};
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *started = PyObject_CallMethod(hosting->host, "start_worker", "n", (Py_ssize_t)threads);
    int is_resident = 0;
    if (started)
        PyArg_ParseTuple(started, "iip", &worker->pid, &worker->fd, &is_resident);
    worker->is_resident = is_resident;
    return leave(hosting, gil, started);
}

static status_t read_round(void *context, struct round *round) {
    struct hosting *hosting = context;
    SCOPED_MEMORY char *hello = json_dumps(round->hello, JSON_COMPACT);
    if (!hello)
        return fail_memory();
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallMethod(hosting->host, "read_round", "sKK", hello, (unsigned long long)round->shard_index,
                            (unsigned long long)round->shard_count);
    PyObject *rows;
    int is_last = 0;
    status_t status = ST_OK;
    if (result && PyArg_ParseTuple(result, "O!p", round_type, &rows, &is_last))
        status = round_hand_over(rows, round);
    hosting->has_read_ahead = round->is_last = is_last;
    TRY(leave(hosting, gil, result));
    return status;
}

static bool read_ahead(void *context) {
    struct hosting *hosting = context;
    if (hosting->has_read_ahead || hosting->error.type)
        return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(hosting->host, "read_ahead", NULL);
    hosting->has_read_ahead = result != Py_True;
    leave(hosting, gil, result);
    return true;
}

static void reject(void *hosting, size_t row, struct slice key, const char *cause, const char *raised) {
    notify(hosting, "reject", "(nO&O&s)", (Py_ssize_t)row, from_slice, &key, from_text, cause, raised);
}

static PyObject *reasons_of(const size_t *counts) {
#define FORMAT_OF(constant, name, text) "sn"
#define PAIR_OF(constant, name, text) , name, (Py_ssize_t)(counts ? counts[REASON_##constant] : 0)
    return Py_BuildValue("{" REASONS(FORMAT_OF) "}" REASONS(PAIR_OF));
}

static PyObject *from_summary(const struct build_summary *summary) {
    return Py_BuildValue("snnnnNzNN", pc_dataset_config(summary->dataset), (Py_ssize_t)summary->stored,
                         (Py_ssize_t)summary->unchanged, (Py_ssize_t)summary->repeated,
                         (Py_ssize_t)summary->pruned, reasons_of(summary->reasons), summary->tag,
                         summary->head ? text_of_json(summary->head) : Py_NewRef(Py_None),
                         bytes_of(summary->handed));
}

static void summarize(void *hosting, const struct build_summary *summary) {
    notify(hosting, "summarize", "(nO&)", (Py_ssize_t)summary->rows, from_summary, summary);
}

static void note_difference(void *hosting, struct slice key, const char *how) {
    notify(hosting, "note_difference", "(O&O&)", from_slice, &key, from_text, how);
}

static void answer(void *hosting, size_t recomputed) {
    notify(hosting, "answer", "(n)", (Py_ssize_t)recomputed);
}

/* A value as it would be typed after an option of the command: "" for True, and NULL for None or False, or
 * with an exception set. It lasts as long as the list `kept`. */
static const char *as_typed(PyObject *value, PyObject *kept) {
    if (!value || value == Py_None || value == Py_False || PyErr_Occurred())
        return NULL;
    if (value == Py_True)
        return "";
    bool is_path = PyBytes_Check(value) || PyObject_HasAttrString(value, "__fspath__");
    SCOPED_OBJECT *text = is_path ? Py_NewRef(value) : PyObject_Str(value);
    SCOPED_OBJECT *bytes = NULL;
    bool is_kept = text && PyUnicode_FSConverter(text, (void *)&bytes) && PyList_Append(kept, bytes) == 0;
    return is_kept ? PyBytes_AsString(bytes) : NULL;
}

#define OPTION(name) as_typed(PyDict_GetItemString(options, name), kept)

static struct row_origin origin_in(PyObject *options, PyObject *kept) {
    struct row_origin origin = {OPTION("manifest"), OPTION("site"), OPTION("command"), OPTION("program"),
                                .definitions = OPTION("definitions")};
    PyObject *dataset = PyDict_GetItemString(options, "rows_from");
    if (dataset && !PyErr_Occurred())
        PyArg_ParseTuple(dataset, "y#k", INTO(origin.dataset), &origin.dataset_digest);
    return origin;
}

#define OPTION_IN_DICT(field, ...) .field = OPTION(#field),

static PyObject *build(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct hosting hosting = {0};
    CacheObject *cache;
    const char *name;
    PyObject *options, *paths;
    if (!PyArg_ParseTuple(arguments, "O!sO!O!O", cache_type, &cache, &name, &PyDict_Type, &options,
                          &PyTuple_Type, &paths, &hosting.host))
        return NULL;
    SCOPED_OBJECT *kept = PyList_New(0);
    const char **depends =
        kept ? (const char **)PyMem_Calloc((size_t)PyTuple_Size(paths) + 1, sizeof *depends) : NULL;
    if (!depends)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_Size(paths); i++)
        depends[i] = as_typed(PyTuple_GetItem(paths, i), kept);
    struct reporter reporter = {say, ignore_progress, ignore_stage, is_interrupted, &hosting};
    const char *question = OPTION("question");
    json_auto_t *asked = question ? json_loads(question, JSON_ALLOW_NUL, NULL) : NULL;
    struct recompute_request recompute = {
        field_number(asked, "rows"), note_difference, &hosting, &reporter, asked, answer};
    struct build_request request = {
        .name = name,
        .options = {RECIPE_OPTIONS(OPTION_IN_DICT) RUN_OPTIONS(OPTION_IN_DICT) VALUE_OPTIONS(OPTION_IN_DICT)},
        .depends = depends,
        .shard = OPTION("shard"),
        .output = OPTION("output"),
        .prune = OPTION("prune") != NULL,
        .expects_others = OPTION("is_whole") == NULL,
        .check_only = OPTION("check") != NULL,
        .host = &(struct build_host){start_worker, read_round, read_ahead, reject, advance, &hosting},
        .tag = OPTION("tag"),
        .dry_run = asked || OPTION("dry_run"),
        .is_task = OPTION("is_task") != NULL,
        .origin = origin_in(options, kept),
        .recompute = asked ? &recompute : NULL,
        .reporter = &reporter,
        .summary = summarize,
        .context = &hosting,
    };
    status_t status = ST_BAD_ARGUMENT;
    if (!PyErr_Occurred())
        status = WITHOUT_GIL(builder_update(cache->cache, &request));
    PyMem_Free((void *)depends);
    if (!hosting.error.type)
        return none_or_raise(status);
    restore_raised(hosting.error);
    return NULL;
}

/* A task hands over its inputs, and then its rows. The inputs are the same for all. */
static bool join_tasks(PyObject *handed, struct slice *inputs, struct buffer *rows) {
    for (Py_ssize_t i = 0; i < PyList_Size(handed); i++) {
        char *data;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyList_GetItem(handed, i), &data, &size) != 0)
            return false;
        struct slice own = slice_of(data, (size_t)size);
        while (own.size && own.data[0] != NOTE_ROW && trace_next(&own, &(struct trace_entry){0}))
            continue;
        *inputs = slice_of(data, (size_t)size - own.size);
        buffer_append(rows, own.data, own.size);
    }
    return succeeded(buffer_status(rows));
}

static PyObject *end_tasks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DatasetObject *self;
    const char *tag, *text;
    PyObject *handed;
    Py_ssize_t bad;
    if (!PyArg_ParseTuple(arguments, "O!ssO!n", dataset_type, &self, &tag, &text, &PyList_Type, &handed,
                          &bad))
        return NULL;
    json_auto_t *head = json_loads(text, 0, NULL);
    SCOPED_BUFFER rows = {0};
    struct slice inputs = NO_SLICE;
    if (!join_tasks(handed, &inputs, &rows))
        return NULL;
    struct task_rows tasks = {inputs, buffer_slice(&rows), (size_t)bad};
    pc_status status =
        WITHOUT_GIL(builder_end_tasks(((CacheObject *)self->cache)->cache, self->dataset, tag, head, &tasks));
    return succeeded(status) ? text_of_json(head) : NULL;
}

/* ---- The builder's rules, for the rows that Python describes ---- */

static PyObject *shard_of(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct slice key;
    unsigned long long count;
    return PyArg_ParseTuple(arguments, "y#K", INTO(key), &count)
               ? PyLong_FromUnsignedLongLong(row_shard(key, count))
               : NULL;
}

static PyObject *may_be_path(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct slice column, text;
    return PyArg_ParseTuple(arguments, "y#y#", INTO(column), INTO(text))
               ? PyBool_FromLong(row_call_may_be_path(column, text))
               : NULL;
}

static PyObject *cell_length(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct slice column, text;
    return PyArg_ParseTuple(arguments, "y#y#", INTO(column), INTO(text))
               ? PyFloat_FromDouble(row_call_length(column, text))
               : NULL;
}

/* ---- For workers ---- */

static PyObject *scratch_file(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    FILE *file;
    if (!succeeded(scratch_file_new(&file)))
        return NULL;
    int fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    PyObject *result = fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
    fclose(file);
    return result;
}

static PyObject *die_with_parent(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Py_RETURN_NONE;
}

PyMethodDef hosting_calls[] = {
    CALL(build),       CALL(end_tasks),    CALL(shard_of),        CALL(may_be_path),
    CALL(cell_length), CALL(scratch_file), CALL(die_with_parent), {0}};
