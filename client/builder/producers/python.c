/* --python: a user's function, which phonocache._command_worker calls. */
#include "daemon_view.h"
#include "producer.h"
#include "python_program.h"

static status_t check_target(const char *option, const char *target) {
    return !target || strchr(target, ':')
               ? ST_OK
               : fail(ST_BAD_ARGUMENT, "--%s takes MODULE:FUNCTION, as in text:tokenize, not %s", option,
                      QUOTE_TEXT(target));
}

static status_t check(const struct recipe_options *options, bool is_chosen) {
    const char *own = options->audio                             ? "audio"
                      : options->load                            ? "load"
                      : options->devices                         ? "devices"
                      : options->batch_size                      ? "batch-size"
                      : options->max_tokens                      ? "max-tokens"
                      : options->length                          ? "length"
                      : options->load_threads                    ? "load-threads"
                      : options->allow_padding                   ? "allow-padding"
                      : options->allow_random && !options->coqui ? "allow-random"
                                                                 : NULL;
    if (!is_chosen)
        return own ? fail(ST_BAD_ARGUMENT, "--%s goes with --python", own) : ST_OK;
    if (options->audio && !strchr(options->audio, '{'))
        return fail(ST_BAD_ARGUMENT,
                    "--audio would give every row the same file; put a column in it, as in 'wavs/{key}.wav'");
    if (options->max_tokens && !options->length)
        return fail(ST_BAD_ARGUMENT, "--max-tokens needs --length, the column that it adds up");
    if (options->length && !options->max_tokens && !options->batch_size)
        return fail(ST_BAD_ARGUMENT, "--length goes with --batch-size or --max-tokens");
    TRY(check_target("load", options->load));
    return check_target("python", options->python);
}

static status_t compose(struct producer *producer, const struct recipe_options *options) {
    producer->program = python_find();
    const char *words[] = {"-c", (PYTHON_RUN("_command_worker")), options->python};
    memcpy((void *)(producer->argv + 1), (const void *)words, sizeof words);
    return view_point_children(producer->cache);
}

const struct producer_type producer_python = {
    PRODUCER_OPTION(python), .check = check,     .compose = compose,
    .advice = PYTHON_ADVICE, .row_timeout = 300, .calls_function = true,
};
