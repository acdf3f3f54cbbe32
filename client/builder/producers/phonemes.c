/* --espeak, the program in client/espeak, and --ipa. Both take the options of client/phonemes. */
#include "ipa_worker.h"
#include "producer.h"

/* Those that take a value come first, and are the worker's. */
enum { WORKER_FLAGS = 4, FLAGS = 6 };

static const char *const flags[FLAGS] = {"--symbols", "--blank", "--bos", "--eos", "--strict", "--lenient"};

static const char *value_of(const struct recipe_options *options, size_t flag) {
    return (const char *[FLAGS]){options->symbols, options->blank,  options->bos,
                                 options->eos,     options->strict, options->lenient}[flag];
}

static status_t check(const struct recipe_options *options, bool is_chosen) {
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

static status_t compose_espeak(struct producer *producer, const struct recipe_options *options) {
    producer->program = program_find("phonocache-espeak");
    producer->argv[1] = "--worker";
    producer->argv[2] = "--voice";
    producer->argv[3] = options->espeak;
    *pass_options(producer->argv + 4, options) = options->lenient ? "--lenient" : NULL;
    return ST_OK;
}

static status_t compose_ipa(struct producer *producer, const struct recipe_options *options) {
    producer->program = path_format("/proc/self/exe");
    producer->argv[1] = IPA_WORKER_FLAG;
    pass_options(producer->argv + 2, options);
    return ST_OK;
}

const struct producer_type producer_espeak = {
    PRODUCER_OPTION(espeak),   .check = check,
    .compose = compose_espeak, .advice = "--espeak needs libespeak-ng1, and a build with libespeak-ng-dev",
    .row_timeout = 30,         .uses_all_cpus = true,
};

const struct producer_type producer_ipa = {
    PRODUCER_OPTION(ipa), .compose = compose_ipa, .advice = "--ipa needs /proc",
    .row_timeout = 30,    .takes_phonemes = true,
};
