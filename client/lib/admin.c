/* Calls that concern the daemon as a whole. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "call.h"
#include "files.h"
#include "identity.h"
#include "listing.h"
#include "text.h"

pc_status pc_cache_ping(pc_cache *cache) {
    struct call call = {.request = {.op = OP_HELLO, .version = PROTOCOL_VERSION}, .effort = EFFORT_BRIEF};
    status_t status = cache_call(cache, &call);
    answer_fini(&call.answer);
    return status;
}

pc_status pc_cache_status(pc_cache *cache, char **json) {
    *json = NULL;
    pc_report_hits();
    struct call call = {.request.op = OP_STATUS};
    TRY(cache_call(cache, &call));
    *json = slice_duplicate(call_reply(&call)->attachment);
    answer_fini(&call.answer);
    return *json ? ST_OK : fail_memory();
}

pc_status pc_cache_flush(pc_cache *cache, const char *name, size_t *dropped) {
    struct call call = {.request = {.op = OP_FLUSH, .all = !name}};
    if (name)
        TRY(identity_split(slice_of_text(name), &call.request.name, &call.request.fingerprint));
    status_t status = cache_call(cache, &call);
    size_t copies = status == ST_OK && cache->hub ? listing_drop_copies(cache, name) : 0;
    if (dropped)
        *dropped = larger(call_reply(&call)->count, copies);
    answer_fini(&call.answer);
    return status != ST_OK && name ? fail(status, "dataset %s: %s", QUOTE_TEXT(name), failure_text())
                                   : status;
}

/* A daemon whose parent never reaps it stays a zombie, which has exited all the same. */
static bool has_exited(pid_t pid) {
    if (kill(pid, 0) != 0 && errno == ESRCH)
        return true;
    struct buffer stat = {0};
    const char *state = file_read(PATH("/proc/%d/stat", (int)pid), 4096, &stat) == ST_OK
                            ? strrchr(buffer_text(&stat), ')')
                            : NULL;
    bool zombie = state && strncmp(state, ") Z", 3) == 0;
    buffer_fini(&stat);
    return zombie;
}

pc_status pc_cache_configure(pc_cache *cache, const char *setting, const char *value) {
    struct call call = {.request = {.op = OP_CONFIGURE,
                                    .setting = slice_of_text(setting),
                                    .value = slice_of_text(value ? value : "none")}};
    status_t status = cache_call(cache, &call);
    answer_fini(&call.answer);
    return status;
}

/* A daemon that holds the directory and has no socket is starting, leaving, or about to make it again. */
static status_t reach_holder(pc_cache *cache, const struct patience *patience, struct channel **channel) {
    status_t status;
    while ((status = channel_new(&cache->endpoint, channel)) == ST_UNAVAILABLE &&
           place_is_taken(&cache->endpoint)) {
        failure_set("a daemon holds %s, but its socket is gone; end it with kill",
                    QUOTE_TEXT(cache->endpoint.directory));
        if ((status = patience_pause(patience, 50)) != ST_OK)
            return status == ST_UNAVAILABLE ? ST_BUSY : status;
    }
    return status;
}

pc_status pc_cache_stop(pc_cache *cache) {
    struct channel *channel;
    struct patience patience = cache_patience(cache, EFFORT_PERSIST);
    TRY(reach_holder(cache, &patience, &channel));
    struct answer answer;
    status_t status = channel_exchange(channel, &(struct message){.op = OP_STOP}, &patience, &answer);
    pid_t pid = channel->daemon_pid;
    bool is_astray = channel->is_astray;
    answer_fini(&answer);
    channel_free(channel);
    while (status == ST_OK && pid && !has_exited(pid)) {
        failure_set("the daemon, process %d, is still finishing its writes", (int)pid);
        status = patience_pause(&patience, 2);
    }
    return status == ST_UNAVAILABLE && !is_astray ? ST_BUSY : status;
}
