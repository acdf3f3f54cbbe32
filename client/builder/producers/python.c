/* --python: a user's function, which phonocache._producer calls. */
#include "daemon_view.h"
#include "producer.h"
#include "python_program.h"

static status_t check(const struct recipe_options *options, bool is_chosen) {
    if (!is_chosen)
        return options->audio ? fail(ST_BAD_ARGUMENT, "--audio goes with --python") : ST_OK;
    if (options->audio && !strchr(options->audio, '{'))
        return fail(ST_BAD_ARGUMENT,
                    "--audio would give every row the same file; put a column in it, as in 'wavs/{key}.wav'");
    if (!strchr(options->python, ':'))
        return fail(ST_BAD_ARGUMENT, "--python takes MODULE:FUNCTION, as in text:tokenize, not %s",
                    QUOTE_TEXT(options->python));
    return ST_OK;
}

static status_t compose(struct producer *producer, const struct recipe_options *options) {
    producer->program = python_find();
    const char *words[] = {"-c", (PYTHON_RUN("_producer")), options->python};
    memcpy((void *)(producer->argv + 1), (const void *)words, sizeof words);
    return view_point_children(producer->cache);
}

const struct producer_type producer_python = {
    PRODUCER_OPTION(python), .check = check,         .compose = compose,     .advice = PYTHON_ADVICE,
    .row_timeout = 300,      .calls_function = true, .follows_itself = true,
};
