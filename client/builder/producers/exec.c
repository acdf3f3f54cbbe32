/* --exec: any command that turns lines of text into lines of integers. */
#include "exec_worker.h"
#include "producer.h"

static status_t compose(struct producer *producer, const struct recipe_options *options) {
    producer->program = path_format("/proc/self/exe");
    producer->word = text_format("%ju", (uintmax_t)producer->row_timeout_ms);
    const char *words[] = {EXEC_WORKER_FLAG, producer->word.text, options->exec};
    memcpy((void *)(producer->argv + 1), (const void *)words, sizeof words);
    return ST_OK;
}

const struct producer_type producer_exec = {
    PRODUCER_OPTION(exec), .compose = compose,      .advice = "--exec needs /proc",
    .row_timeout = 300,    .works_in_chunks = true,
};
