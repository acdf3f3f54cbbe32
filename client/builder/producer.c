#include "producer.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>

#include "canonical.h"
#include "clock.h"
#include "json_fields.h"
#include "settings_file.h"

enum { MAX_JOBS = 1024 };

static const struct producer_type *const types[] = {
#define X(name) &producer_##name,
    PRODUCERS(X)
#undef X
};

const char *producer_argument(const struct producer_type *type, const struct recipe_options *options) {
    return *(const char *const *)((const char *)options + type->option_at);
}

const struct producer_type *producer_named_in(const struct recipe_options *options) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (producer_argument(types[i], options))
            return types[i];
    return NULL;
}

bool builder_takes_manifests(const struct recipe_options *options) {
    const struct producer_type *type = producer_named_in(options);
    return !type || !type->brings_rows;
}

static status_t choose_type(struct producer *producer, const struct recipe_options *options) {
    producer->type = producer_named_in(options);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!producer->type || (types[i] != producer->type && producer_argument(types[i], options)))
            return fail(ST_BAD_ARGUMENT, "name one producer: " PRODUCER_CHOICE);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i]->check)
            TRY(types[i]->check(options, types[i] == producer->type));
    return ST_OK;
}

static status_t read_numbers(struct producer *producer, const struct recipe_options *options) {
    cpu_set_t cpus;
    double jobs =
        producer->type->uses_all_cpus && sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    double timeout = producer->type->row_timeout;
    TRY(command_line_number("jobs", options->jobs, 1, MAX_JOBS, &jobs));
    TRY(command_line_number("row-timeout", options->row_timeout, 0.01, 1e6, &timeout));
    producer->jobs = (size_t)jobs;
    producer->row_timeout_ms = milliseconds(timeout);
    return ST_OK;
}

static status_t await_reply(struct producer *producer, json_t **reply) {
    struct worker *worker = &producer->first;
    bool is_first = reply == &producer->hello;
    uint64_t deadline = clock_ms() + producer_start_ms(producer);
    status_t status;
    while ((status = worker_reply(worker, reply, NULL)) == ST_MISS) {
        poll(&(struct pollfd){.fd = worker->fd, .events = worker->outgoing.size ? POLLIN | POLLOUT : POLLIN},
             1, 100);
        if (!worker_transfer(worker))
            return fail(ST_IO, "the producer %s %s; %s", worker_stop(worker, false),
                        is_first ? "as it started" : "in a spot check",
                        is_first ? producer->type->advice : "flush the dataset to build it without one");
        if (clock_ms() > deadline)
            return fail(ST_IO, "the producer did not start in time; raise --row-timeout if it needs longer");
    }
    return status;
}

status_t producer_ask(struct producer *producer, json_t *request, json_t **reply) {
    if (!request)
        return fail_memory();
    canonical_append(&producer->first.outgoing, request);
    json_decref(request);
    buffer_append_text(&producer->first.outgoing, "\n");
    TRY(buffer_status(&producer->first.outgoing));
    TRY(await_reply(producer, reply));
    return json_object_get(*reply, "error")
               ? fail(ST_IO, "the producer cannot start: %s", field_text(*reply, "error"))
               : ST_OK;
}

status_t producer_init(struct producer *producer, const struct recipe_options *options, pc_cache *cache) {
    *producer = (struct producer){.cache = cache, .argv = {producer->program.text}};
    TRY(choose_type(producer, options));
    TRY(read_numbers(producer, options));
    if (options->config)
        TRY(settings_file_read(options->config, &producer->settings));
    TRY(producer->type->compose(producer, options));
    TRY(worker_start(&producer->first, producer->argv));
    TRY(await_reply(producer, &producer->hello));
    return producer_check_hello(producer, producer->hello);
}

void producer_fini(struct producer *producer) {
    worker_stop(&producer->first, false);
    json_decref(producer->settings);
    json_decref(producer->hello);
}

char *producer_config(const struct producer *producer) {
    json_t *config = json_copy(json_object_get(producer->hello, "config"));
    if (producer->settings)
        json_object_set(config, "settings", producer->settings);
    char *text = json_dumps(config, JSON_COMPACT);
    json_decref(config);
    return text;
}

status_t producer_check_hello(const struct producer *producer, const json_t *hello) {
    if (!json_object_get(hello, "config"))
        return fail(ST_IO, "the producer cannot start: %s", field_text(hello, "error"));
    /* A script may well write to a file that its command names, and a function may read its process's id. */
    const char *telling = producer->type->calls_function ? "stamp" : "config";
    if (!json_equal(json_object_get(hello, telling), json_object_get(producer->hello, telling)))
        return fail(ST_IO, "the producer was edited during the build; run it again");
    return ST_OK;
}
