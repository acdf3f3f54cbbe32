#include "arguments.h"

#include <assert.h>
#include <stdio.h>

#include "command_line.h"
#include "terminal/screen.h"
#include "text.h"

const struct command *const commands[] = {
#define X(name) &command_##name,
    COMMANDS(X)
#undef X
        NULL};

const struct option_spec global_options[] = {
    {"dir", 0, "DIR", "use this directory's private daemon, and start it if need be"},
    {"socket", 0, "PATH", "use the daemon at this socket"},
    {"remote", 0, "URL", "share datasets through s3://BUCKET/PREFIX or a directory; '' for none"},
    {"timeout", 0, "SECONDS", "how long to wait for a silent daemon or remote (default 30)"},
    {"help", 'h', NULL, "show this text"},
    {"version", 0, NULL, "show the version"},
    {0},
};

struct getopt_tables {
    struct option long_options[MAX_OPTIONS + 1];
    char letters[2 * MAX_OPTIONS + 1];
};

enum { FIRST_OPTION_CODE = 256 };

static void add_options(struct invocation *invocation, struct getopt_tables *tables,
                        const struct option_spec *specs) {
    for (; specs && specs->name; specs++) {
        size_t index = invocation->option_count++;
        assert(index < MAX_OPTIONS);
        invocation->options[index] = specs;
        tables->long_options[index] =
            (struct option){specs->name, specs->value != NULL, NULL, FIRST_OPTION_CODE + (int)index};
        if (specs->letter)
            sprintf(tables->letters + strlen(tables->letters), "%c%s", specs->letter,
                    specs->value ? ":" : "");
    }
}

static status_t no_such_command(const char *word) {
    static const char *const other_names[][2] = {{"list", "ls"},      {"rm", "flush"},
                                                 {"delete", "flush"}, {"clear", "flush"},
                                                 {"check", "verify"}, {"version", "--version"}};
    struct suggestion suggestion = {.typed = slice_of_text(word)};
    for (size_t i = 0; commands[i]; i++)
        suggestion_offer(&suggestion, commands[i]->name);
    for (size_t i = 0; i < COUNT_OF(other_names); i++)
        suggestion.best = strcmp(word, other_names[i][0]) == 0 ? other_names[i][1] : suggestion.best;
    if (suggestion.best)
        return fail(ST_BAD_ARGUMENT, "there is no command %s; did you mean %s?", QUOTE_TEXT(word),
                    suggestion.best);
    return fail(ST_BAD_ARGUMENT, "there is no command %s; see phonocache --help", QUOTE_TEXT(word));
}

/* Reads options and arguments in order, by the options of `command` and the global ones. */
static status_t scan(struct invocation *invocation, const struct command *command, int argc, char **argv,
                     const struct argument_room *room) {
    char **arguments = room->words;
    struct given_option *given = room->options;
    *given = (struct given_option){0};
    *invocation = (struct invocation){.command = command, .arguments = arguments, .given = given};
    struct getopt_tables tables = {0};
    add_options(invocation, &tables, global_options);
    add_options(invocation, &tables, command ? command->options : NULL);
    optind = 0;
    for (int code = 0, at = 1; code != COMMAND_LINE_END; at = optind) {
        TRY(command_line_next(argc, argv, tables.letters, tables.long_options, &code));
        invocation->has_dashes = code == COMMAND_LINE_END && at < argc;
        if (code == COMMAND_LINE_ARGUMENT)
            arguments[invocation->argument_count++] = optarg;
        for (size_t i = 0; i < invocation->option_count; i++) {
            if (code != FIRST_OPTION_CODE + (int)i && code != invocation->options[i]->letter)
                continue;
            invocation->values[i] = invocation->options[i]->value ? optarg : "";
            if (invocation->options[i]->value) {
                *given++ = (struct given_option){invocation->options[i], optarg};
                *given = (struct given_option){0};
            }
        }
    }
    if (invocation->has_dashes && invocation->argument_count)
        invocation->before_dashes = invocation->argument_count - 1;
    while (optind < argc)
        arguments[invocation->argument_count++] = argv[optind++];
    return ST_OK;
}

static bool names(const struct invocation *invocation, const struct command *command) {
    return invocation->argument_count && strcmp(invocation->arguments[0], command->name) == 0;
}

status_t arguments_read(struct invocation *invocation, int argc, char **argv,
                        const struct argument_room *room) {
    /* Which word is the command depends on which options take values, so each command gets a try. */
    for (size_t i = 0; commands[i]; i++) {
        status_t status = scan(invocation, commands[i], argc, argv, room);
        if (names(invocation, commands[i])) {
            invocation->arguments++;
            invocation->argument_count--;
            return status;
        }
    }
    status_t status = scan(invocation, NULL, argc, argv, room);
    for (int i = 1; i < argc && invocation->argument_count && strcmp(room->words[0], "help") == 0; i++) {
        if (argv[i] == room->words[0]) {
            argv[i] = "--help";
            return arguments_read(invocation, argc, argv, room);
        }
    }
    return invocation->argument_count ? no_such_command(room->words[0]) : status;
}

/* The text is broken between words to fit the screen. */
static void print_entry(const char *term, int width, const char *text) {
    size_t room = screen_width() - 2 - (size_t)width;
    for (; *text; term = "") {
        const char *space = strlen(text) > room ? memrchr(text, ' ', room + 1) : NULL;
        size_t size = space ? (size_t)(space - text) : strlen(text);
        printf("  %-*s%.*s\n", width, term, (int)size, text);
        text += size + (space != NULL);
    }
}

static void print_options(const struct option_spec *specs) {
    for (; specs && specs->name; specs++) {
        char letter[8] = "";
        char form[48];
        if (specs->letter)
            snprintf(letter, sizeof letter, "-%c, ", specs->letter);
        snprintf(form, sizeof form, "%s--%s %s", letter, specs->name, specs->value ? specs->value : "");
        print_entry(form, 26, specs->help);
    }
}

void arguments_print_help(const struct command *command) {
    if (command) {
        printf("Usage: phonocache %s %s\n\n%s.\n\n", command->name, command->usage, command->summary);
        print_options(command->options);
    } else {
        puts("Usage: phonocache [--dir DIR | --socket PATH] COMMAND\n");
        for (size_t i = 0; commands[i]; i++)
            print_entry(commands[i]->name, 9, commands[i]->summary);
        puts("");
    }
    print_options(global_options);
    printf("\nExample: phonocache %s\n", command ? command->example : "build --help");
}
