/* Each of the builder's callbacks is a method of phonocache._building.host.Host. */
#include "hosting.h"

#include <signal.h>
#include <sys/prctl.h>

#include "builder.h"
#include "builds.h"
#include "clock.h"
#include "from_record.h"
#include "hooks.h"
#include "json_fields.h"
#include "round_type.h"

enum { QUIET_MS = 50 };

struct hosting {
    PyObject *host;
    /* What a callback raised. It waits here, so that finished rows can still be stored. */
    PyObject *error[3];
    uint64_t advanced_ms, asked_ms;
    bool has_read_ahead;
};

/* Ends a callback's time with the GIL, and releases its result. */
static status_t leave(struct hosting *hosting, PyGILState_STATE gil, PyObject *result) {
    Py_XDECREF(result);
    if (PyErr_Occurred() && !hosting->error[0])
        PyErr_Fetch(&hosting->error[0], &hosting->error[1], &hosting->error[2]);
    PyErr_Clear();
    PyGILState_Release(gil);
    return hosting->error[0] ? fail(ST_INTERRUPTED, "interrupted") : ST_OK;
}

static PyObject *text_of(struct slice text) {
    return PyUnicode_DecodeUTF8((const char *)text.data, (Py_ssize_t)text.size, "replace");
}

static void say(void *context, const char *line) {
    struct hosting *hosting = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    leave(hosting, gil,
          PyErr_Occurred() ? NULL
                           : PyObject_CallMethod(hosting->host, "say", "N", text_of(slice_of_text(line))));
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
    if (!hosting->error[0] && is_due(&hosting->asked_ms)) {
        PyGILState_STATE gil = PyGILState_Ensure();
        if (!PyErr_Occurred())
            PyErr_CheckSignals();
        leave(hosting, gil, NULL);
    }
    return hosting->error[0] != NULL;
}

static void ignore_progress(void *context, struct progress *progress) {
    (void)context, (void)progress;
}

static void ignore_stage(void *context, enum stage stage) {
    (void)context, (void)stage;
}

static void advance(void *context, size_t settled, size_t computed, size_t total) {
    struct hosting *hosting = context;
    if (!is_due(&hosting->advanced_ms))
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    leave(hosting, gil,
          PyObject_CallMethod(hosting->host, "advance", "nnn", (Py_ssize_t)settled, (Py_ssize_t)computed,
                              (Py_ssize_t)total));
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
    char *hello = json_dumps(round->hello, JSON_COMPACT);
    if (!hello)
        return fail_memory();
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallMethod(hosting->host, "read_round", "sKK", hello, (unsigned long long)round->shard_index,
                            (unsigned long long)round->shard_count);
    free(hello);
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
    if (hosting->has_read_ahead || hosting->error[0])
        return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(hosting->host, "read_ahead", NULL);
    hosting->has_read_ahead = result != Py_True;
    leave(hosting, gil, result);
    return true;
}

static void reject(void *context, size_t row, struct slice key, const char *cause, const char *raised) {
    struct hosting *hosting = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    leave(hosting, gil,
          PyObject_CallMethod(hosting->host, "reject", "nNNs", (Py_ssize_t)row, text_of(key),
                              text_of(slice_of_text(cause)), raised));
}

static PyObject *reasons_of(const size_t *counts) {
#define FORMAT_OF(constant, name, text) "sn"
#define PAIR_OF(constant, name, text) , name, (Py_ssize_t)(counts ? counts[REASON_##constant] : 0)
    return Py_BuildValue("{" REASONS(FORMAT_OF) "}" REASONS(PAIR_OF));
}

static void summarize(void *context, const struct build_summary *summary) {
    struct hosting *hosting = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    leave(hosting, gil,
          PyObject_CallMethod(hosting->host, "summarize", "nsnnnnNzNN", (Py_ssize_t)summary->rows,
                              pc_dataset_config(summary->dataset), (Py_ssize_t)summary->stored,
                              (Py_ssize_t)summary->unchanged, (Py_ssize_t)summary->repeated,
                              (Py_ssize_t)summary->pruned, reasons_of(summary->reasons), summary->tag,
                              summary->head ? text_of_json(summary->head) : Py_NewRef(Py_None),
                              PyBytes_FromStringAndSize((const char *)summary->handed.data,
                                                        (Py_ssize_t)summary->handed.size)));
}

static void note_difference(void *context, struct slice key, const char *how) {
    struct hosting *hosting = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    leave(hosting, gil,
          PyObject_CallMethod(hosting->host, "note_difference", "NN", text_of(key),
                              text_of(slice_of_text(how))));
}

static void answer(void *context, size_t recomputed) {
    struct hosting *hosting = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    leave(hosting, gil, PyObject_CallMethod(hosting->host, "answer", "n", (Py_ssize_t)recomputed));
}

/* The dict has bytes for each option that is given. */
static const char *option_in(PyObject *options, const char *name) {
    PyObject *value = PyDict_GetItemString(options, name);
    return value ? PyBytes_AsString(value) : NULL;
}

static struct row_origin origin_in(PyObject *options) {
    PyObject *dataset = PyDict_GetItemString(options, "rows_from");
    return (struct row_origin){option_in(options, "manifest"),
                               option_in(options, "site"),
                               option_in(options, "command"),
                               option_in(options, "program"),
                               dataset ? slice_of(PyBytes_AsString(dataset), (size_t)PyBytes_Size(dataset))
                                       : NO_SLICE,
                               dataset ? strtoull(option_in(options, "rows_digest"), NULL, 10) : 0,
                               option_in(options, "definitions")};
}

#define OPTION_IN_DICT(field, ...) .field = option_in(options, #field),

PyObject *build_run(PyObject *module, PyObject *arguments) {
    (void)module;
    struct hosting hosting = {0};
    CacheObject *cache;
    const char *name;
    PyObject *options, *paths;
    if (!PyArg_ParseTuple(arguments, "O!sO!O!O", cache_type, &cache, &name, &PyDict_Type, &options,
                          &PyTuple_Type, &paths, &hosting.host))
        return NULL;
    const char **depends = (const char **)PyMem_Calloc((size_t)PyTuple_Size(paths) + 1, sizeof *depends);
    if (!depends)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_Size(paths); i++)
        depends[i] = PyBytes_AsString(PyTuple_GetItem(paths, i));
    struct reporter reporter = {say, ignore_progress, ignore_stage, is_interrupted, &hosting};
    const char *question = option_in(options, "question");
    json_auto_t *asked = question ? json_loads(question, JSON_ALLOW_NUL, NULL) : NULL;
    struct recompute_request recompute = {
        field_number(asked, "rows"), note_difference, &hosting, &reporter, asked, answer};
    struct build_request request = {
        .name = name,
        .options = {RECIPE_OPTIONS(OPTION_IN_DICT) RUN_OPTIONS(OPTION_IN_DICT) VALUE_OPTIONS(OPTION_IN_DICT)},
        .depends = depends,
        .shard = option_in(options, "shard"),
        .output = option_in(options, "output"),
        .prune = option_in(options, "prune") != NULL,
        .expects_others = option_in(options, "is_whole") == NULL,
        .check_only = option_in(options, "check") != NULL,
        .host = &(struct build_host){start_worker, read_round, read_ahead, reject, advance, &hosting},
        .tag = option_in(options, "tag"),
        .dry_run = asked || option_in(options, "dry_run"),
        .is_task = option_in(options, "is_task") != NULL,
        .origin = origin_in(options),
        .recompute = asked ? &recompute : NULL,
        .reporter = &reporter,
        .summary = summarize,
        .context = &hosting,
    };
    status_t status = ST_BAD_ARGUMENT;
    if (!PyErr_Occurred())
        WITHOUT_GIL(status = builder_update(cache->cache, &request));
    PyMem_Free((void *)depends);
    if (!hosting.error[0])
        return none_or_raise(status);
    PyErr_Restore(hosting.error[0], hosting.error[1], hosting.error[2]);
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

PyObject *build_end_tasks(PyObject *module, PyObject *arguments) {
    (void)module;
    DatasetObject *self;
    const char *tag, *text;
    PyObject *handed;
    Py_ssize_t bad;
    if (!PyArg_ParseTuple(arguments, "O!ssO!n", dataset_type, &self, &tag, &text, &PyList_Type, &handed,
                          &bad))
        return NULL;
    json_auto_t *head = json_loads(text, 0, NULL);
    struct buffer rows = {0};
    struct slice inputs = NO_SLICE;
    pc_status status = PC_BAD_ARGUMENT;
    if (join_tasks(handed, &inputs, &rows))
        WITHOUT_GIL(status =
                        builder_end_tasks(((CacheObject *)self->cache)->cache, self->dataset, tag, head,
                                          &(struct task_rows){inputs, buffer_slice(&rows), (size_t)bad}));
    buffer_fini(&rows);
    return succeeded(status) ? text_of_json(head) : NULL;
}

PyObject *build_shard_of(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *key;
    Py_ssize_t size;
    unsigned long long count;
    if (!PyArg_ParseTuple(arguments, "y#K", &key, &size, &count))
        return NULL;
    return PyLong_FromUnsignedLongLong(builder_shard_of(slice_of(key, (size_t)size), larger(count, 1)));
}

PyObject *build_die_with_parent(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Py_RETURN_NONE;
}
