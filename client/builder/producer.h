/* What computes a build's values: how to start its workers, and what its first one said of itself. */
#pragma once

#include "command.h"
#include "files.h"
#include "worker.h"

enum producer_kind { PRODUCER_ESPEAK, PRODUCER_PYTHON, PRODUCER_EXEC };

struct producer {
    enum producer_kind kind;
    struct path program, timeout_word;
    const char *argv[16];
    size_t jobs;
    uint64_t row_timeout_ms;
    json_t *settings;    /* from --config; may be NULL */
    struct worker first; /* running and introduced, for a pool to take over */
    json_t *hello;
};

/* Starts the first worker. Call producer_fini() even if this fails. */
MUST_CHECK status_t producer_init(struct producer *producer, const struct invocation *options);
void producer_fini(struct producer *producer);

/* The dataset's config, for the caller to free. NULL without memory. */
char *producer_config(const struct producer *producer);

/* Refuses a later worker that failed to start, or that runs other code than the first. */
MUST_CHECK status_t producer_check_hello(const struct producer *producer, const json_t *hello);

/* Loading a model may take much longer than one row. */
static inline uint64_t producer_start_ms(const struct producer *producer) {
    return larger(producer->row_timeout_ms, 300000);
}
