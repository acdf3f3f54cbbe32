/* The command takes this process's place, so signals reach it and its exit status is the caller's. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "command.h"
#include "console.h"
#include "text.h"
#include "transfer/seed.h"

static status_t seed(const struct invocation *invocation, size_t more_packs, struct pack_set *set) {
    for (size_t i = 0; option_repeat(invocation, "seed", i); i++)
        TRY(pack_set_add(set, option_repeat(invocation, "seed", i)));
    for (size_t i = 0; i < more_packs; i++)
        TRY(pack_set_add(set, invocation->arguments[i]));
    TRY(pack_set_check_alike(set, true));
    for (size_t i = 0; i < pack_set_count(set); i++)
        TRY(seed_load(invocation->cache, pack_set_file(set, i)));
    pack_set_report_missing(set);
    return ST_OK;
}

static status_t point_at_daemon(const pc_cache *cache) {
    const char *directory = pc_cache_directory(cache);
    bool set = setenv("PHONOCACHE_SOCKET", pc_cache_socket(cache), 1) == 0 &&
               (directory ? setenv("PHONOCACHE_DIR", directory, 1) : unsetenv("PHONOCACHE_DIR")) == 0;
    return set ? ST_OK : fail_memory();
}

static status_t run(struct invocation *invocation) {
    /* A shell turns `--seed *.pack` into one value and then arguments. */
    size_t more_packs = option_given(invocation, "seed") ? invocation->before_dashes : 0;
    char **command = invocation->arguments + more_packs;
    if (more_packs == invocation->argument_count)
        return fail(ST_BAD_ARGUMENT, "name the command to run, after --");
    TRY(pc_cache_ping(invocation->cache));
    struct pack_set set = {0};
    status_t status = seed(invocation, more_packs, &set);
    pack_set_fini(&set);
    TRY(status);
    TRY(point_at_daemon(invocation->cache));
    console_clear();
    invocation->arguments[invocation->argument_count] = NULL;
    execvp(command[0], command);
    int cause = errno;
    console_say("phonocache: cannot run %s: %s", QUOTE_TEXT(command[0]), strerror(cause));
    _exit(cause == ENOENT ? 127 : 126);
}

const struct command command_run = {
    .name = "run",
    .usage = "[--seed PACK...] -- COMMAND...",
    .summary = "Run a job with this node's daemon, after loading packs into it",
    .example = "run --seed packs/*.pack -- torchrun train.py",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options =
        (const struct option_spec[]){
            {"seed", 0, "PACK...", "load these packs or folders of packs, unless they are loaded"}, {0}},
    .run = run,
};
