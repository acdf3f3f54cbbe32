#include "command.h"
#include "text.h"

static status_t run(struct invocation *invocation) {
    status_t status = pc_cache_stop(invocation->cache);
    return status == ST_UNAVAILABLE
               ? fail(status, "no daemon runs at %s", QUOTE_TEXT(pc_cache_socket(invocation->cache)))
               : status;
}

const struct command command_stop = {
    .name = "stop",
    .usage = "",
    .summary = "Stop a private daemon, and wait until it has exited",
    .example = "--dir ./cache stop",
    .run = run,
};
