/* The command takes this process's place, so signals reach it and its exit status is the caller's. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "command.h"
#include "daemon_view.h"
#include "files.h"
#include "preload.h"
#include "terminal/console.h"

static status_t preload(const struct invocation *invocation, size_t more_packs) {
    SCOPED_BUFFER paths = {0};
    option_append_values(invocation, "seed", &paths);
    buffer_append(&paths, (const void *)invocation->arguments, more_packs * sizeof(char *));
    TRY(buffer_status(&paths));
    return preload_packs(invocation->cache, (const char *const *)paths.data, paths.size / sizeof(char *),
                         &terminal_reporter);
}

/* CMake takes PATCHES and PATCH_CHOICE from client/startup/sitecustomize.py. */
static status_t list_patches(const struct invocation *invocation, struct buffer *list) {
    static const char *const patches[] = {PATCHES};
    SCOPED_BUFFER names = {0};
    option_append_values(invocation, "patch", &names);
    TRY(buffer_status(&names));
    for (size_t i = 0; i < names.size / sizeof(char *); i++) {
        const char *name = ((const char **)names.data)[i];
        bool known = false;
        for (size_t k = 0; k < COUNT_OF(patches); k++)
            known |= strcmp(name, patches[k]) == 0;
        if (!known)
            return fail(ST_BAD_ARGUMENT, "--patch takes " PATCH_CHOICE ", not %s; other frameworks need none",
                        QUOTE_TEXT(name));
        buffer_printf(list, "%s%s", i ? "," : "", name);
    }
    return buffer_status(list);
}

static status_t put_startup_on_path(void) {
    struct path self = program_find("phonocache");
    struct path programs = path_parent(self.text);
    struct path startup;
    if (!realpath(PATH("%s/../share/phonocache/startup", programs.text), startup.text) ||
        strchr(startup.text, ':'))
        return fail(ST_IO, "--patch needs share/phonocache/startup beside %s, on a path without a colon",
                    QUOTE_TEXT(programs.text));
    const char *old = getenv("PYTHONPATH");
    SCOPED_BUFFER path = {0};
    buffer_printf(&path, "%s%s%s", startup.text, old && *old ? ":" : "", old ? old : "");
    return !path.failed && setenv("PYTHONPATH", buffer_text(&path), 1) == 0 ? ST_OK : fail_memory();
}

static status_t arrange_patches(const struct invocation *invocation) {
    SCOPED_BUFFER list = {0};
    TRY(list_patches(invocation, &list));
    if (!list.size)
        return ST_OK;
    return setenv("PHONOCACHE_PATCH", buffer_text(&list), 1) == 0 ? put_startup_on_path() : fail_memory();
}

static status_t run(struct invocation *invocation) {
    /* A shell turns `--seed *.pack` into one value and then arguments. */
    size_t more_packs = option_given(invocation, "seed") ? invocation->before_dashes : 0;
    char **command = invocation->arguments + more_packs;
    if (more_packs == invocation->argument_count)
        return fail(ST_BAD_ARGUMENT, "name the command to run, after --");
    TRY(arrange_patches(invocation));
    TRY(pc_cache_ping(invocation->cache));
    TRY(preload(invocation, more_packs));
    TRY(view_point_children(invocation->cache));
    console_clear();
    invocation->arguments[invocation->argument_count] = NULL;
    execvp(command[0], command);
    int cause = errno;
    console_say("phonocache: cannot run %s: %s", QUOTE_TEXT(command[0]), strerror(cause));
    _exit(cause == ENOENT ? 127 : 126);
}

const struct command command_run = {
    .name = "run",
    .usage = "[--seed PACK...] [--patch FRAMEWORK] -- COMMAND...",
    .summary = "Run a job with this node's daemon, after loading packs into it",
    .example = "run --seed packs/*.pack -- torchrun train.py",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options =
        (const struct option_spec[]){
            {"seed", 0, "PACK...", "load these packs or folders of packs, unless they are loaded"},
            {"patch", 0, "FRAMEWORK", "send the caches of " PATCH_CHOICE " through the daemon"},
            {0}},
    .run = run,
};
