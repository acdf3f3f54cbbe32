/* --espeak: the program in client/espeak. */
#include "producer.h"

enum { FLAGS = 4 };

static const char *const flags[FLAGS] = {"--symbols", "--blank", "--bos", "--eos"};

static const char *value_of(const struct recipe_options *options, size_t flag) {
    return (const char *[FLAGS]){options->symbols, options->blank, options->bos, options->eos}[flag];
}

static status_t check(const struct recipe_options *options, bool is_chosen) {
    for (size_t i = 0; i < FLAGS && !is_chosen; i++)
        if (value_of(options, i))
            return fail(ST_BAD_ARGUMENT, "%s goes with --espeak", flags[i]);
    return ST_OK;
}

static status_t compose(struct producer *producer, const struct recipe_options *options) {
    producer->program = program_find("phonocache-espeak");
    const char **word = producer->argv + 1;
    *word++ = "--worker";
    *word++ = "--voice";
    *word++ = options->espeak;
    for (size_t i = 0; i < FLAGS; i++) {
        if (value_of(options, i)) {
            *word++ = flags[i];
            *word++ = value_of(options, i);
        }
    }
    return ST_OK;
}

const struct producer_type producer_espeak = {
    PRODUCER_OPTION(espeak), .check = check,
    .compose = compose,      .advice = "--espeak needs libespeak-ng1, and a build with libespeak-ng-dev",
    .row_timeout = 30,       .uses_all_cpus = true,
};
