#include "producer.h"

#include <sched.h>
#include <stdlib.h>

#include "clock.h"
#include "daemon_view.h"
#include "settings_file.h"
#include "tolerance.h"

enum { MAX_JOBS = 1024, MAX_BATCH_SIZE = 1 << 16, POLL_MS = 100 };

static status_t read_numbers(struct producer *producer, const struct recipe_options *options) {
    cpu_set_t cpus;
    size_t cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    double jobs =
        (double)larger(producer->type->uses_all_cpus ? cpu_count : json_array_size(producer->devices), 1);
    double timeout = producer->type->row_timeout;
    double batch_size = options->max_tokens ? MAX_BATCH_SIZE : 0;
    TRY(command_line_number("jobs", options->jobs, 1, MAX_JOBS, &jobs));
    TRY(command_line_number("row-timeout", options->row_timeout, 0.01, 1e6, &timeout));
    TRY(command_line_number("batch-size", options->batch_size, 1, MAX_BATCH_SIZE, &batch_size));
    TRY(command_line_number("max-tokens", options->max_tokens, 1e-3, 1e15, &producer->max_tokens));
    producer->jobs = (size_t)jobs;
    producer->threads = larger(cpu_count / (producer->jobs * producer->rank.count), 1);
    producer->batch_size = (size_t)batch_size;
    producer->row_timeout_ms = milliseconds(timeout);
    return ST_OK;
}

static status_t write_setup(struct producer *producer, const struct recipe_options *options) {
    double load_threads = (double)smaller(larger(producer->threads, 4), 8);
    TRY(command_line_number("load-threads", options->load_threads, 1, MAX_JOBS, &load_threads));
    producer->setup = json_pack("{s:O?, s:b, s:s?, s:b, s:b, s:b, s:I, s:I}", "settings", producer->settings,
                                "is_hosted", producer->host != NULL, "load", options->load, "allow_random",
                                options->allow_random != NULL, "has_audio", options->audio != NULL,
                                "is_batched", producer->batch_size > 0, "threads",
                                (json_int_t)producer->threads, "load_threads", (json_int_t)load_threads);
    return producer->setup ? ST_OK : fail(ST_BAD_ARGUMENT, "--load is not UTF-8");
}

status_t producer_start(struct producer *producer, size_t number) {
    struct worker *worker = &producer->workers[number];
    const struct build_host *host = producer->host;
    TRY(host ? host->start_worker(host->context, producer->threads, worker)
             : worker_start(worker, producer->command.argv));
    if (!producer->type->calls_function)
        return ST_OK;
    json_t *device =
        json_array_get(producer->devices, number % larger(json_array_size(producer->devices), 1));
    if (json_object_update_new(producer->setup,
                               json_pack("{s:I, s:O?}", "number", (json_int_t)number, "device", device)) != 0)
        return fail_memory();
    return worker_send(worker, producer->setup);
}

status_t producer_reply(const struct producer *producer, struct worker *worker, json_t **reply,
                        struct slice *packed) {
    for (;;) {
        TRY(worker_reply(worker, reply, packed));
        if (json_object_get(*reply, "say")) {
            reporter_say(producer->reporter, "%s", field_text(*reply, "say"));
        } else if (json_object_get(*reply, "exit_cause")) {
            json_decref(worker->exit_cause);
            worker->exit_cause = json_incref(json_object_get(*reply, "exit_cause"));
        } else {
            return ST_OK;
        }
        json_decref(*reply);
        *reply = NULL;
    }
}

static status_t await_reply(struct producer *producer, bool is_hello, json_t **reply) {
    struct worker *worker = producer->workers;
    uint64_t deadline = clock_ms() + producer_start_ms(producer);
    status_t status;
    while ((status = producer_reply(producer, worker, reply, NULL)) == ST_MISS) {
        bool is_connected = worker_wait(worker, POLL_MS);
        if (reporter_is_interrupted(producer->reporter))
            return fail(ST_INTERRUPTED, "interrupted");
        if (!is_connected)
            return fail(ST_IO, "the producer %s %s; %s", worker_stop(worker, false),
                        is_hello ? "as it started" : "in a spot check",
                        !is_hello        ? "flush the dataset to build it without one"
                        : producer->host ? "see what it has printed"
                                         : producer->type->advice);
        if (clock_ms() > deadline)
            return fail(ST_IO, "the producer did not start in time; raise --row-timeout if it needs longer");
    }
    return status;
}

static status_t start_first(struct producer *producer) {
    json_auto_t *hello = NULL;
    TRY(producer_start(producer, 0));
    TRY(await_reply(producer, true, &hello));
    if (!producer->hello)
        producer->hello = json_incref(hello);
    return producer_check_hello(producer, hello);
}

status_t producer_ask(struct producer *producer, json_t *request, json_t **reply) {
    json_auto_t *owned = request;
    if (!request)
        return fail_memory();
    if (!producer->workers->pid)
        TRY(start_first(producer));
    TRY(worker_send(producer->workers, owned));
    TRY(await_reply(producer, false, reply));
    return json_object_get(*reply, "error")
               ? fail(ST_IO, "the producer cannot start: %s", field_text(*reply, "error"))
               : ST_OK;
}

void producer_tell_all(struct producer *producer, const char *line) {
    for (struct worker *worker = producer->workers; worker < producer->workers + producer->jobs; worker++) {
        if (!worker->pid)
            continue;
        buffer_append_text(&worker->outgoing, line);
        json_auto_t *reply = NULL;
        while (producer_reply(producer, worker, &reply, NULL) == ST_MISS &&
               !reporter_is_interrupted(producer->reporter) && worker_wait(worker, POLL_MS))
            continue;
    }
}

static status_t compose_command(struct producer *producer, const struct recipe_options *options) {
    struct worker_command *command = &producer->command;
    command->argv[0] = command->program.text;
    snprintf(command->timeout_ms.text, sizeof command->timeout_ms.text, "%ju",
             (uintmax_t)producer->row_timeout_ms);
    producer->type->compose(command, options);
    return producer->type->calls_function ? view_point_children(producer->cache) : ST_OK;
}

status_t producer_init(struct producer *producer, const struct recipe_options *options, pc_cache *cache,
                       const struct build_request *request) {
    *producer = (struct producer){.cache = cache,
                                  .host = request->host,
                                  .reporter = request->reporter,
                                  .rank = placement_local_rank(),
                                  .devices = json_array()};
    TRY(producer_choose(options, &producer->type));
    if (options->devices)
        TRY(placement_choose_gpus(options->devices, producer->rank, producer->reporter, producer->devices));
    TRY(read_numbers(producer, options));
    if (options->tolerance)
        TRY(tolerance_parse(options->tolerance, &producer->tolerance));
    if (options->config)
        TRY(settings_file_read(options->config, &producer->settings));
    TRY(write_setup(producer, options));
    if (!producer->host)
        TRY(compose_command(producer, options));
    if (!(producer->workers = calloc(producer->jobs, sizeof *producer->workers)))
        return fail_memory();
    return start_first(producer);
}

void producer_fini(struct producer *producer) {
    /* All are told first, so that they wind down side by side. */
    for (size_t i = 0; producer->workers && i < producer->jobs; i++)
        worker_dismiss(&producer->workers[i]);
    for (size_t i = 0; producer->workers && i < producer->jobs; i++)
        worker_stop(&producer->workers[i], reporter_is_interrupted(producer->reporter));
    free(producer->workers);
    json_decref(producer->devices);
    json_decref(producer->setup);
    json_decref(producer->tolerance);
    json_decref(producer->settings);
    json_decref(producer->hello);
}

char *producer_config(const struct producer *producer) {
    json_auto_t *config = json_copy(json_object_get(producer->hello, "config"));
    if (producer->settings)
        json_object_set(config, "settings", producer->settings);
    if (producer->says_lower_case)
        json_object_set_new(config, "capitals", json_string("lower case"));
    return config && tolerance_add(&config, producer->tolerance) == ST_OK ? json_dumps(config, JSON_COMPACT)
                                                                          : NULL;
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
