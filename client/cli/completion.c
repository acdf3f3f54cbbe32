#include "completion.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon_view.h"
#include "files.h"
#include "socket_path.h"
#include "terminal/console.h"

static void offer(const char *typed, const char *word, const char *summary) {
    if (!slice_starts_with(slice_of_text(word), slice_of_text(typed)))
        return;
    console_print(slice_of_text(word));
    printf("\t%s\n", summary);
}

/* The shell has not expanded these words yet. */
static const char *option_path(const struct invocation *invocation, const char *name, struct path *room) {
    const char *path = option_value(invocation, name);
    const char *home = getenv("HOME");
    if (!path || !home || strncmp(path, "~/", 2) != 0)
        return path;
    *room = path_format("%s%s", home, path + 1);
    return room->text;
}

static void offer_datasets(const struct invocation *invocation, const char *typed) {
    struct path rooms[2];
    pc_options options = {.size = sizeof options,
                          .socket_path = option_path(invocation, "socket", &rooms[0]),
                          .directory = option_path(invocation, "dir", &rooms[1]),
                          .timeout = 1};
    pc_cache *cache;
    if (pc_cache_new(&options, &cache) != PC_OK)
        return;
    /* A key press must not create a cache. */
    const char *directory = pc_cache_directory(cache);
    json_t *status = NULL;
    if ((!directory || access(PATH("%s/" DIRECTORY_FORMAT_FILE, directory), F_OK) == 0) &&
        view_status(cache, &status) == ST_OK) {
        const json_t *datasets = json_object_get(status, "datasets");
        for (size_t i = 0; i < json_array_size(datasets); i++)
            offer(typed, view_short_address(datasets, i).text, "dataset");
    }
    json_decref(status);
    pc_cache_free(cache);
}

void completion_print(int argc, char **argv, const struct argument_room *room) {
    const char *typed = argv[argc - 1];
    struct invocation invocation;
    /* That fails where an option's value is being typed. */
    if (arguments_read(&invocation, argc - 1, argv, room) != ST_OK || invocation.has_dashes)
        return;
    if (typed[0] == '-') {
        for (size_t i = 0; i < invocation.option_count; i++)
            offer(typed, FORMAT("--%s", invocation.options[i]->name), invocation.options[i]->help);
    } else if (!invocation.command) {
        for (size_t i = 0; commands[i]; i++)
            offer(typed, commands[i]->name, commands[i]->summary);
    } else if (invocation.argument_count == 0 && strstr(invocation.command->usage, "NAME")) {
        offer_datasets(&invocation, typed);
    }
}
