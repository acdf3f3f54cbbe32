#include "producer_types.h"

#include "exec_worker.h"
#include "ipa_worker.h"
#include "python_program.h"

#define PRODUCER_OPTION(name) .option = #name, .option_at = offsetof(struct recipe_options, name)

/* ---- --espeak, the program in client/espeak, and --ipa. Both take the options of client/phonemes. ---- */

/* Those that take a value come first, and are the worker's. */
enum { WORKER_FLAGS = 4, FLAGS = 6 };

static const char *const flags[FLAGS] = {"--symbols", "--blank", "--bos", "--eos", "--strict", "--lenient"};

static const char *value_of(const struct recipe_options *options, size_t flag) {
    return (const char *[FLAGS]){options->symbols, options->blank,  options->bos,
                                 options->eos,     options->strict, options->lenient}[flag];
}

static status_t check_phonemes(const struct recipe_options *options, bool is_chosen) {
    for (size_t i = 0; i < FLAGS && !is_chosen && !options->ipa; i++)
        if (value_of(options, i))
            return fail(ST_BAD_ARGUMENT, "%s goes with --espeak or --ipa", flags[i]);
    return options->strict && options->lenient ? fail(ST_BAD_ARGUMENT, "give --strict or --lenient, not both")
                                               : ST_OK;
}

/* Gives the place after them. */
static const char **pass_options(const char **word, const struct recipe_options *options) {
    for (size_t i = 0; i < WORKER_FLAGS; i++) {
        if (value_of(options, i)) {
            *word++ = flags[i];
            *word++ = value_of(options, i);
        }
    }
    return word;
}

static void compose_espeak(struct worker_command *command, const struct recipe_options *options) {
    command->program = program_find("phonocache-espeak");
    command->argv[1] = "--worker";
    command->argv[2] = "--voice";
    command->argv[3] = options->espeak;
    *pass_options(command->argv + 4, options) = options->lenient ? "--lenient" : NULL;
}

static void compose_ipa(struct worker_command *command, const struct recipe_options *options) {
    command->program = path_format("/proc/self/exe");
    command->argv[1] = IPA_WORKER_FLAG;
    pass_options(command->argv + 2, options);
}

const struct producer_type producer_espeak = {
    PRODUCER_OPTION(espeak),   .check = check_phonemes,
    .compose = compose_espeak, .advice = "--espeak needs libespeak-ng1, and a build with libespeak-ng-dev",
    .row_timeout = 30,         .uses_all_cpus = true,
};

static const struct producer_type producer_ipa = {
    PRODUCER_OPTION(ipa), .compose = compose_ipa, .advice = "--ipa needs /proc",
    .row_timeout = 30,    .takes_phonemes = true,
};

/* ---- --exec: any command that turns lines of text into lines of integers ---- */

static void compose_exec(struct worker_command *command, const struct recipe_options *options) {
    command->program = path_format("/proc/self/exe");
    command->argv[1] = EXEC_WORKER_FLAG;
    command->argv[2] = command->timeout_ms.text;
    command->argv[3] = options->exec;
}

const struct producer_type producer_exec = {
    PRODUCER_OPTION(exec), .compose = compose_exec, .advice = "--exec needs /proc",
    .row_timeout = 300,    .works_in_chunks = true,
};

/* ---- --python: a user's function, which phonocache._command_worker calls ---- */

static status_t check_target(const char *option, const char *target) {
    return !target || strchr(target, ':')
               ? ST_OK
               : fail(ST_BAD_ARGUMENT, "--%s takes MODULE:FUNCTION, as in text:tokenize, not %s", option,
                      QUOTE_TEXT(target));
}

static status_t check_python(const struct recipe_options *options, bool is_chosen) {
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

static void compose_python(struct worker_command *command, const struct recipe_options *options) {
    command->program = python_find();
    command->argv[1] = "-c";
    command->argv[2] = PYTHON_RUN("_command_worker");
    command->argv[3] = options->python;
}

static const struct producer_type producer_python = {
    PRODUCER_OPTION(python), .check = check_python, .compose = compose_python,
    .advice = PYTHON_ADVICE, .row_timeout = 300,    .calls_function = true,
};

/* ---- --coqui: Coqui TTS's own code, on the rows of its config. See phonocache.integrations.coqui. ---- */

static status_t check_coqui(const struct recipe_options *options, bool is_chosen) {
    if (is_chosen ? options->config || options->audio : options->part || options->adopt)
        return fail(ST_BAD_ARGUMENT, "--part and --adopt go with --coqui, and --config and --audio do not");
    return ST_OK;
}

static void compose_coqui(struct worker_command *command, const struct recipe_options *options) {
    compose_python(command, options);
    command->argv[3] = options->coqui;
    command->argv[4] = options->part ? options->part : "";
    command->argv[5] = options->adopt ? "adopt" : "";
}

static const struct producer_type producer_coqui = {
    PRODUCER_OPTION(coqui), .check = check_coqui,   .compose = compose_coqui, .advice = PYTHON_ADVICE,
    .row_timeout = 300,     .calls_function = true, .brings_rows = true,
};

/* ---- All of them ---- */

#define PRODUCER_CHOICE "--espeak VOICE, --ipa, --python MODULE:FUNCTION, --exec COMMAND or --coqui CONFIG"

static const struct producer_type *const types[] = {&producer_coqui, &producer_espeak, &producer_ipa,
                                                    &producer_python, &producer_exec};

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

status_t producer_choose(const struct recipe_options *options, const struct producer_type **type) {
    *type = producer_named_in(options);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!*type || (types[i] != *type && producer_argument(types[i], options)))
            return fail(ST_BAD_ARGUMENT, "name one producer: " PRODUCER_CHOICE);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i]->check)
            TRY(types[i]->check(options, types[i] == *type));
    return ST_OK;
}
