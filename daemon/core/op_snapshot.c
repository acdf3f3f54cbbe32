/* SNAPSHOT: a copy of all records at one moment, which lasts as long as the connection. The client asks until
 * it is ready, and so can tell a long copy from a frozen daemon. */
#include <stdlib.h>

#include "catalog.h"
#include "clock.h"
#include "dump.h"
#include "request.h"
#include "variant_copy.h"

/* Each takes as much disk as its variant. */
enum { MAX_EXPORTS = 4, MAX_WAIT_MS = 1000 };

struct export {
    struct job job;
    struct core *core;
    struct generation *generation;
    struct dump dump;
    struct failure result;
    bool written;
    _Atomic bool abandoned;
};

static struct export *export_of(struct job *job) {
    return CONTAINER_OF(job, struct export, job);
}

static void remove_file(struct job *job) {
    dump_remove(&export_of(job)->dump);
}

static void free_export(struct job *job) {
    struct export *export = export_of(job);
    export->core->export_count--;
    catalog_release(export->generation);
    free(export);
}

static void clear_away(struct export *export) {
    export->job = (struct job){.run = remove_file, .done = free_export};
    core_submit(export->core, LANE_READ, &export->job);
}

void request_abandon_export(struct request *request) {
    struct export *export = request->export;
    request->export = NULL;
    if (export)
        export->abandoned = true;
    if (export && export->written)
        clear_away(export);
}

static bool is_unwanted(const struct dump *dump) {
    const struct export *export = CONTAINER_OF(dump, const struct export, dump);
    return export->abandoned || export->generation->retired;
}

static void write_file(struct job *job) {
    struct export *export = export_of(job);
    failure_save(&export->result, dump_write(&export->dump, export->core->options.directory->variants.text));
}

static void announce(struct job *job) {
    struct export *export = export_of(job);
    struct core *core = export->core;
    export->written = true;
    if (failure_restore(&export->result) == ST_CORRUPT)
        variant_salvage(export->generation);
    waiters_wake(core, export->dump.seed);
    if (export->abandoned)
        clear_away(export);
    waiters_resume(core);
}

static status_t begin_export(struct request *request) {
    struct generation *generation = request->generation;
    struct export *export = request->export = calloc(1, sizeof *export);
    if (!export)
        return fail_memory();
    export->job = (struct job){.run = write_file, .done = announce};
    export->core = request->core;
    export->generation = generation_retain(generation);
    export->dump = (struct dump){.environment = generation->environment,
                                 .seed = generation->variant->identity.seed,
                                 .is_unwanted = is_unwanted,
                                 .fd = -1,
                                 .read_only_fd = -1};
    request->core->export_count++;
    core_submit(request->core, LANE_COPY, &export->job);
    return ST_OK;
}

static status_t wait_or_say_so(struct request *request) {
    if (!request->waits_until_ms)
        request->waits_until_ms = clock_ms() + smaller(request->message->wait_ms, MAX_WAIT_MS);
    if (clock_ms() >= request->waits_until_ms)
        return request_reply(request, &(struct message){0});
    request->waiter = (struct waiter){.key_hash = request->generation->variant->identity.seed,
                                      .deadline_ms = request->waits_until_ms};
    waiters_add(request->core, &request->waiter);
    return ST_OK;
}

static status_t serve(struct request *request) {
    TRY(request_open_to_read(request));
    const struct export *export = request->export;
    if (export && (export->dump.seed != request->generation->variant->identity.seed ||
                   (export->written && export->result.code != ST_OK && export->generation->retired)))
        request_abandon_export(request);
    if (!request->generation->variant->on_disk)
        return fail(ST_NO_DATASET, "nothing is stored in it");
    if (!request->export && request->core->export_count < MAX_EXPORTS)
        TRY(begin_export(request));
    export = request->export;
    if (!export || !export->written)
        return wait_or_say_so(request);
    TRY(failure_restore(&export->result));
    request->reply.fds[request->reply.fd_count++] = export->dump.read_only_fd;
    return request_reply(request, &(struct message){.direct = true, .count = export->dump.count});
}

status_t handle_snapshot(struct request *request) {
    return request->export ? serve(request) : request_after_fills(request, serve);
}
