#include "python_loader.h"

#include <poll.h>

#include "json_fields.h"
#include "python_program.h"

bool python_loader_takes(const char *name) {
    return path_has_suffix(name, ".npz") || path_has_suffix(name, ".pt") || path_has_suffix(name, ".pth");
}

/* ST_UNAVAILABLE, with how it ended, if the worker has. */
static status_t await_reply(struct worker *worker, json_t **reply, struct slice *packed) {
    status_t status;
    while ((status = worker_reply(worker, reply, packed)) == ST_MISS) {
        poll(&(struct pollfd){.fd = worker->fd, .events = POLLIN | (worker->outgoing.size ? POLLOUT : 0)}, 1,
             100);
        if (!worker_transfer(worker))
            return fail(ST_UNAVAILABLE, "Python %s", worker_stop(worker, false));
    }
    return status;
}

static status_t start(struct worker *worker) {
    struct path python = python_find();
    TRY(worker_start(worker, (const char *[]){python.text, "-c", PYTHON_RUN("_import_worker"), NULL}));
    json_auto_t *hello = NULL;
    if (await_reply(worker, &hello, NULL) != ST_OK)
        return fail(ST_IO, "%s as it started; " PYTHON_ADVICE, failure_text());
    return ST_OK;
}

status_t python_loader_read(struct worker *worker, struct sink *sink, const char *path, struct slice key) {
    if (!worker->pid)
        TRY(start(worker));
    /* In hex, as a path need not be UTF-8. */
    buffer_append_hex(&worker->outgoing, slice_of_text(path));
    buffer_append_text(&worker->outgoing, "\n");
    TRY(buffer_status(&worker->outgoing));
    json_auto_t *reply = NULL;
    struct slice packed;
    pc_record *record = NULL;
    status_t read = await_reply(worker, &reply, &packed);
    if (read == ST_OK)
        read = packed.size ? pc_value_unpack((pc_bytes){packed.data, packed.size}, &record)
                           : fail(ST_BAD_VALUE, "%s", field_text(reply, "error"));
    status_t status = ST_OK;
    if (json_object_get(reply, "fatal"))
        status = fail(ST_IO, "%s; PHONOCACHE_PYTHON chooses another Python", field_text(reply, "fatal"));
    else if (read == ST_OK)
        status = sink->take(sink, path, key, pc_record_value(record));
    else
        sink->skip(sink, path, key);
    pc_record_free(record);
    return status;
}
