#include <poll.h>
#include <stdlib.h>

#include "build/worker.h"
#include "canonical.h"
#include "console.h"
#include "daemon_view.h"
#include "files.h"
#include "manifest/manifest.h"
#include "record.h"
#include "text.h"

struct build {
    struct worker worker;
    struct manifest *manifest;
    pc_dataset *dataset;
    pc_batch *batch;
    struct buffer ids;
};

static status_t await_reply(struct worker *worker, json_t **reply) {
    status_t status;
    while ((status = worker_reply(worker, reply)) == ST_MISS) {
        poll(&(struct pollfd){.fd = worker->fd, .events = worker->outgoing.size ? POLLOUT : POLLIN}, 1, -1);
        if (!worker_transfer(worker))
            return fail(ST_IO, "the producer %s", worker_stop(worker, false));
    }
    TRY(status);
    if (!json_object_get(*reply, "error"))
        return ST_OK;
    failure_set("%s", field_text(*reply, "error"));
    json_decref(*reply);
    return ST_BAD_VALUE;
}

static status_t store_row(struct build *build, const struct manifest_row *row) {
    if (row->problem || record_check_key(row->key) != ST_OK)
        return fail(ST_BAD_VALUE, "%s", row->problem ? row->problem : failure_text());
    json_t *json = json_pack("{s:s%}", "text", row->text.data, row->text.size);
    if (!json)
        return fail_memory();
    canonical_append(&build->worker.outgoing, json);
    buffer_append_text(&build->worker.outgoing, "\n");
    json_decref(json);
    TRY(await_reply(&build->worker, &json));
    const json_t *ids = json_object_get(json, "ids");
    uint64_t count = json_array_size(ids);
    build->ids.size = 0;
    for (size_t i = 0; i < count; i++)
        buffer_append(&build->ids, &(int32_t){(int32_t)json_integer_value(json_array_get(ids, i))},
                      sizeof(int32_t));
    json_decref(json);
    TRY(buffer_status(&build->ids));
    pc_source source = pc_source_of((pc_bytes){row->text.data, row->text.size});
    pc_value value = {
        .kind = PC_ARRAY,
        .as.array = {.dtype = PC_DTYPE_INT32, .ndim = 1, .shape = &count, .data = build->ids.data}};
    TRY(pc_batch_add(build->batch, (pc_query){{row->key.data, row->key.size}, &source}, &value));
    return pc_batch_full(build->batch) ? pc_batch_commit(build->batch) : ST_OK;
}

static status_t open_dataset(struct build *build, const struct invocation *invocation) {
    struct path program = program_find("phonocache-espeak");
    TRY(worker_start(&build->worker, (char *[]){program.text, "--worker", "--voice",
                                                (char *)option_value(invocation, "espeak"), NULL}));
    json_t *hello;
    TRY(await_reply(&build->worker, &hello));
    char *config = json_dumps(json_object_get(hello, "config"), 0);
    json_decref(hello);
    pc_dataset_options options = {.size = sizeof options, .config = config};
    status_t status =
        config ? pc_dataset_new(invocation->cache, invocation->arguments[0], &options, &build->dataset)
               : fail_memory();
    free(config);
    TRY(status);
    return pc_batch_new(build->dataset, &build->batch);
}

static status_t build_rows(struct build *build, const struct invocation *invocation) {
    const char *path = invocation->arguments[1];
    TRY(manifest_new(path, &build->manifest));
    TRY(pc_cache_ping(invocation->cache));
    TRY(open_dataset(build, invocation));
    size_t stored = 0;
    size_t rejected = 0;
    status_t status;
    for (struct manifest_row row; (status = manifest_next(build->manifest, &row)) == ST_OK;) {
        status = store_row(build, &row);
        if (status == ST_BAD_VALUE)
            console_say("%s:%zu: %s: %s", path, row.line, QUOTE(row.key), failure_text());
        else
            TRY(status);
        ++*(status == ST_OK ? &stored : &rejected);
    }
    TRY(status == ST_MISS ? pc_batch_commit(build->batch) : status);
    console_say("%zu rows: %zu stored, %zu rejected", stored + rejected, stored, rejected);
    return rejected ? fail(ST_BAD_VALUE, "fix the rejected rows and build again") : ST_OK;
}

static status_t run(struct invocation *invocation) {
    if (!option_given(invocation, "espeak"))
        return fail(ST_BAD_ARGUMENT, "name a producer: --espeak VOICE");
    struct build build = {0};
    status_t status = build_rows(&build, invocation);
    worker_stop(&build.worker, false);
    manifest_free(build.manifest);
    pc_batch_free(build.batch);
    pc_dataset_free(build.dataset);
    buffer_fini(&build.ids);
    return status;
}

const struct command command_build = {
    .name = "build",
    .usage = "NAME MANIFEST --espeak VOICE",
    .summary = "Compute a dataset from a manifest",
    .example = "build lj/tokens metadata.csv --espeak en-us",
    .min_arguments = 2,
    .max_arguments = 2,
    .options = (const struct option_spec[]){{"espeak", 0, "VOICE", "phonemize with espeak-ng"}, {0}},
    .run = run,
};
