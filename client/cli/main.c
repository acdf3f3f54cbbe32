#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "arguments.h"
#include "builds.h"
#include "command_line.h"
#include "completion.h"
#include "definitions.h"
#include "exec_worker.h"
#include "ipa_worker.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"

static status_t run_command(struct invocation *invocation) {
    const struct command *command = invocation->command;
    if (invocation->argument_count < command->min_arguments ||
        invocation->argument_count > command->max_arguments)
        return fail(ST_BAD_ARGUMENT, "usage: phonocache %s %s", command->name, command->usage);
    pc_options options = {.size = sizeof options,
                          .log = console_say_line,
                          .socket_path = option_value(invocation, "socket"),
                          .directory = option_value(invocation, "dir"),
                          .remote = option_value(invocation, "remote")};
    TRY(command_line_number("timeout", option_value(invocation, "timeout"), 0.001, 1e6, &options.timeout));
    TRY(pc_cache_new(&options, &invocation->cache));
    builds_ignore_all(invocation->cache);
    job_set_definition_reader(definitions_ask_python);
    status_t status = command->run(invocation);
    pc_cache_free(invocation->cache);
    return status;
}

static status_t run(int argc, char **argv, const struct argument_room *room) {
    if (argc > 2 && strcmp(argv[1], COMPLETION_FLAG) == 0) {
        completion_print(argc - 1, argv + 1, room);
        return ST_OK;
    }
    struct invocation invocation;
    TRY(arguments_read(&invocation, argc, argv, room));
    if (option_given(&invocation, "version"))
        printf("phonocache %s\n", pc_version());
    else if (option_given(&invocation, "help"))
        arguments_print_help(invocation.command);
    else if (!invocation.command)
        return fail(ST_BAD_ARGUMENT, "name a command; see phonocache --help");
    else
        TRY(run_command(&invocation));
    return fflush(stdout) == 0 && !ferror(stdout) ? ST_OK : fail_errno("cannot write the output");
}

int main(int argc, char **argv) {
    /* A reader that has seen enough ends this program in silence, even if its parent ignores that signal. */
    signal(SIGPIPE, SIG_DFL);
    if (argc == 4 && strcmp(argv[1], EXEC_WORKER_FLAG) == 0)
        return exec_worker_main(argv[2], argv[3]);
    if (argc > 1 && strcmp(argv[1], IPA_WORKER_FLAG) == 0)
        return ipa_worker_main(argv + 2);
    interrupt_init();
    struct argument_room room = {(char **)calloc((size_t)argc + 1, sizeof *room.words),
                                 calloc((size_t)argc + 1, sizeof *room.options)};
    status_t status = room.words && room.options ? run(argc, argv, &room) : fail_memory();
    free((void *)room.words);
    free(room.options);
    if (status == ST_OK)
        return EXIT_DONE;
    console_say("phonocache: %s", failure_text());
    if (status == ST_BAD_ARGUMENT)
        return EXIT_USAGE;
    return status == ST_UNAVAILABLE ? EXIT_NO_DAEMON : EXIT_FAILED;
}
