/* --coqui: Coqui TTS's own code, on the rows of its config. See phonocache.integrations.coqui._build. */
#include "daemon_view.h"
#include "producer.h"
#include "python_program.h"

static status_t check(const struct recipe_options *options, bool is_chosen) {
    if (is_chosen ? options->config || options->audio : options->part || options->adopt)
        return fail(ST_BAD_ARGUMENT, "--part and --adopt go with --coqui, and --config and --audio do not");
    return ST_OK;
}

static status_t compose(struct producer *producer, const struct recipe_options *options) {
    producer->program = python_find();
    const char *words[] = {"-c", (PYTHON_RUN("_command_worker")), options->coqui,
                           options->part ? options->part : "", options->adopt ? "adopt" : ""};
    memcpy((void *)(producer->argv + 1), (const void *)words, sizeof words);
    return view_point_children(producer->cache);
}

const struct producer_type producer_coqui = {
    PRODUCER_OPTION(coqui), .check = check,         .compose = compose,  .advice = PYTHON_ADVICE,
    .row_timeout = 300,     .calls_function = true, .brings_rows = true,
};
