/* What a command declares, and what it is given. */
#pragma once

#include "bytes.h"
#include "phonocache.h"
#include "scoped_handles.h"

enum exit_status { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_NO_DAEMON = 3 };

struct option_spec {
    const char *name;
    char letter;       /* 0 if there is no short form */
    const char *value; /* its placeholder in the help; NULL for a flag */
    const char *help;
};

enum { MAX_OPTIONS = 64 };

struct given_option {
    const struct option_spec *spec;
    const char *value;
};

struct invocation {
    const struct command *command;
    char **arguments;
    size_t argument_count;
    bool has_dashes;
    size_t before_dashes;       /* how many of them stood before a `--`; 0 without one */
    struct given_option *given; /* in order, repeats included; ends with a zeroed entry */
    const struct option_spec *options[MAX_OPTIONS];
    const char *values[MAX_OPTIONS];
    size_t option_count;
    pc_cache *cache;
};

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    const char *example;
    size_t min_arguments, max_arguments;
    const struct option_spec *options; /* ends with a zeroed entry; may be NULL */
    /* A failure's message is printed by the caller. ST_BAD_ARGUMENT counts as a mistake in usage. */
    status_t (*run)(struct invocation *invocation);
};

#define JSON_OPTION {"json", 0, NULL, "print the result as JSON"}

/* For an engine's table of options: its entries among a command's, and the initializers of its struct. */
#define OPTION_SPEC(field, name, letter, value, help) {name, letter, value, help},
#define OPTION_GIVEN(field, name, ...) .field = option_value(invocation, name),

#define COMMANDS(X) \
    X(status) \
    X(ls) \
    X(show) \
    X(get) \
    X(put) \
    X(build) \
    X(rebuild) \
    X(accept) \
    X(flush) X(verify) X(compress) X(import) X(export) X(push) X(pull) X(gc) X(run) X(config) X(stop)

#define X(name) extern const struct command command_##name;
COMMANDS(X)
#undef X

/* The option's value, "" for a flag, or NULL if it was not given. */
const char *option_value(const struct invocation *invocation, const char *name);

/* Appends a `const char *` for each time that it was given. */
void option_append_values(const struct invocation *invocation, const char *name, struct buffer *values);

static inline bool option_given(const struct invocation *invocation, const char *name) {
    return option_value(invocation, name) != NULL;
}

static inline const char *argument_or_null(const struct invocation *invocation, size_t index) {
    return index < invocation->argument_count ? invocation->arguments[index] : NULL;
}

/* For `NAME FILE...`: refuses a first argument that is one of the files, as when the name was forgotten. */
MUST_CHECK status_t argument_check_name(const struct invocation *invocation);

/* For a command that cannot do without a remote. It fails if none is set. */
MUST_CHECK status_t command_check_remote(const struct invocation *invocation);
