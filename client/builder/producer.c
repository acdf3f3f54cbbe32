#include "producer.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
#include "exec_worker.h"
#include "json_fields.h"
#include "python_program.h"
#include "settings_file.h"
#include "text.h"

enum { MAX_JOBS = 1024 };

static const char *const espeak_options[][2] = {{"espeak", "--voice"},
                                                {"symbols", "--symbols"},
                                                {"blank", "--blank"},
                                                {"bos", "--bos"},
                                                {"eos", "--eos"}};

static status_t choose_kind(struct producer *producer, const struct invocation *options) {
    static const char *const kinds[] = {
        [PRODUCER_ESPEAK] = "espeak", [PRODUCER_PYTHON] = "python", [PRODUCER_EXEC] = "exec"};
    size_t given = option_given(options, "coqui");
    producer->kind = PRODUCER_PYTHON;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        if (option_given(options, kinds[kind])) {
            producer->kind = (enum producer_kind)kind;
            given++;
        }
    }
    if (given != 1)
        return fail(
            ST_BAD_ARGUMENT,
            "name one producer: --espeak VOICE, --python MODULE:FUNCTION, --exec COMMAND or --coqui CONFIG");
    if (option_given(options, "coqui") ? option_given(options, "config") || option_given(options, "audio")
                                       : option_given(options, "part") || option_given(options, "adopt"))
        return fail(ST_BAD_ARGUMENT, "--part and --adopt go with --coqui, and --config and --audio do not");
    for (size_t i = 0; i < COUNT_OF(espeak_options); i++)
        if (producer->kind != PRODUCER_ESPEAK && option_given(options, espeak_options[i][0]))
            return fail(ST_BAD_ARGUMENT, "--%s goes with --espeak", espeak_options[i][0]);
    if (producer->kind != PRODUCER_PYTHON && option_given(options, "audio"))
        return fail(ST_BAD_ARGUMENT, "--audio goes with --python");
    if (option_given(options, "audio") && !strchr(option_value(options, "audio"), '{'))
        return fail(ST_BAD_ARGUMENT,
                    "--audio would give every row the same file; put a column in it, as in 'wavs/{key}.wav'");
    const char *target = option_value(options, "python");
    if (target && !strchr(target, ':'))
        return fail(ST_BAD_ARGUMENT, "--python takes MODULE:FUNCTION, as in text:tokenize, not %s",
                    QUOTE_TEXT(target));
    return ST_OK;
}

static void compose_command(struct producer *producer, const struct invocation *options) {
    const char **word = producer->argv;
    *word++ = producer->program.text;
    if (producer->kind == PRODUCER_PYTHON) {
        producer->program = python_find();
        *word++ = "-c";
        *word++ = PYTHON_RUN("_producer");
        *word++ = option_value(options, option_given(options, "coqui") ? "coqui" : "python");
        if (option_given(options, "coqui")) {
            *word++ = option_given(options, "part") ? option_value(options, "part") : "";
            *word = option_given(options, "adopt") ? "adopt" : "";
        }
    } else if (producer->kind == PRODUCER_EXEC) {
        producer->program = path_format("/proc/self/exe");
        producer->timeout_word = path_format("%ju", (uintmax_t)producer->row_timeout_ms);
        *word++ = EXEC_WORKER_FLAG;
        *word++ = producer->timeout_word.text;
        *word = option_value(options, "exec");
    } else {
        producer->program = program_find("phonocache-espeak");
        *word++ = "--worker";
        for (size_t i = 0; i < COUNT_OF(espeak_options); i++) {
            if (option_given(options, espeak_options[i][0])) {
                *word++ = espeak_options[i][1];
                *word++ = option_value(options, espeak_options[i][0]);
            }
        }
    }
}

static status_t read_numbers(struct producer *producer, const struct invocation *options) {
    bool is_espeak = producer->kind == PRODUCER_ESPEAK;
    cpu_set_t cpus;
    double jobs = is_espeak && sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    double timeout = is_espeak ? 30 : 300;
    TRY(option_number(options, "jobs", 1, MAX_JOBS, &jobs));
    TRY(option_number(options, "row-timeout", 0.01, 1e6, &timeout));
    producer->jobs = (size_t)jobs;
    producer->row_timeout_ms = milliseconds(timeout);
    return ST_OK;
}

static status_t await_hello(struct producer *producer) {
    static const char *const advice[] = {
        [PRODUCER_ESPEAK] = "--espeak needs libespeak-ng1, and a build with libespeak-ng-dev",
        [PRODUCER_PYTHON] = PYTHON_ADVICE,
        [PRODUCER_EXEC] = "--exec needs /proc",
    };
    struct worker *worker = &producer->first;
    uint64_t deadline = clock_ms() + producer_start_ms(producer);
    status_t status;
    while ((status = worker_reply(worker, &producer->hello, NULL)) == ST_MISS) {
        poll(&(struct pollfd){.fd = worker->fd, .events = POLLIN}, 1, 100);
        if (!worker_transfer(worker))
            return fail(ST_IO, "the producer %s as it started; %s", worker_stop(worker, false),
                        advice[producer->kind]);
        if (clock_ms() > deadline)
            return fail(ST_IO, "the producer did not start in time; raise --row-timeout if it needs longer");
    }
    TRY(status);
    return producer_check_hello(producer, producer->hello);
}

status_t producer_init(struct producer *producer, const struct invocation *options) {
    *producer = (struct producer){0};
    TRY(choose_kind(producer, options));
    TRY(read_numbers(producer, options));
    if (option_given(options, "config"))
        TRY(settings_file_read(option_value(options, "config"), &producer->settings));
    compose_command(producer, options);
    TRY(worker_start(&producer->first, producer->argv));
    return await_hello(producer);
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
    const char *telling = producer->kind == PRODUCER_PYTHON ? "stamp" : "config";
    if (!json_equal(json_object_get(hello, telling), json_object_get(producer->hello, telling)))
        return fail(ST_IO, "the producer was edited during the build; run it again");
    return ST_OK;
}
