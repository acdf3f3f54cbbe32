#include "daemon_calls.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "call.h"
#include "json_reader.h"
#include "text.h"

pc_status pc_cache_ping(pc_cache *cache) {
    SCOPED_CALL call = {.request = {.op = OP_HELLO, .version = PROTOCOL_VERSION}, .effort = EFFORT_BRIEF};
    return cache_call(cache, &call);
}

pc_status pc_cache_status(pc_cache *cache, char **json) {
    *json = NULL;
    pc_report_hits();
    SCOPED_CALL call = {.request.op = OP_STATUS};
    TRY(cache_call(cache, &call));
    *json = slice_duplicate(call_reply(&call)->attachment);
    return *json ? ST_OK : fail_memory();
}

/* A daemon whose parent never reaps it stays a zombie, which has exited all the same. */
static bool has_exited(pid_t pid) {
    if (kill(pid, 0) != 0 && errno == ESRCH)
        return true;
    SCOPED_BUFFER stat = {0};
    const char *state = file_read(PATH("/proc/%d/stat", (int)pid), 4096, &stat) == ST_OK
                            ? strrchr(buffer_text(&stat), ')')
                            : NULL;
    return state && strncmp(state, ") Z", 3) == 0;
}

pc_status pc_cache_configure(pc_cache *cache, const char *setting, const char *value) {
    SCOPED_CALL call = {.request = {.op = OP_CONFIGURE,
                                    .setting = slice_of_text(setting),
                                    .value = slice_of_text(value ? value : "none")}};
    return cache_call(cache, &call);
}

/* A daemon that holds the directory and has no socket is starting, leaving, or about to make it again. */
static status_t reach_holder(pc_cache *cache, const struct patience *patience, struct channel **channel) {
    status_t status;
    while ((status = channel_new(&cache->endpoint, channel)) == ST_UNAVAILABLE &&
           directory_is_taken(&cache->endpoint)) {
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
    bool is_other_directory = channel->is_other_directory;
    answer_fini(&answer);
    channel_free(channel);
    while (status == ST_OK && pid && !has_exited(pid)) {
        failure_set("the daemon, process %d, is still finishing its writes", (int)pid);
        status = patience_pause(&patience, 2);
    }
    return status == ST_UNAVAILABLE && !is_other_directory ? ST_BUSY : status;
}

pc_status pc_cache_private_name(pc_cache *cache, char name[PC_PRIVATE_NAME_SIZE]) {
    SCOPED_CALL hello = {.request = {.op = OP_HELLO, .version = PROTOCOL_VERSION}, .effort = EFFORT_OPTIONAL};
    status_t status = cache->max_value_size ? ST_OK : cache_call(cache, &hello);
    snprintf(name, PC_PRIVATE_NAME_SIZE, FILE_DIGESTS_NAME "%u",
             status == ST_OK ? cache->own_uid : geteuid());
    return status;
}

status_t variants_describe(pc_cache *cache, const char *name, const char *fingerprint, bool persists,
                           json_t **entries) {
    *entries = NULL;
    pc_report_hits();
    SCOPED_CALL call = {.request = {.op = OP_DESCRIBE,
                                    .name = slice_of_text(name),
                                    .fingerprint = slice_of_text(fingerprint)},
                        .effort = persists ? EFFORT_PERSIST : EFFORT_OPTIONAL};
    TRY(cache_call(cache, &call));
    status_t status = json_reader_parse(call_reply(&call)->attachment, entries);
    return status == ST_BAD_ARGUMENT ? fail(ST_PROTOCOL, "the daemon's description of a dataset is not JSON")
                                     : status;
}

status_t variant_local_entry(pc_cache *cache, const struct identity *identity, json_t **entry) {
    json_auto_t *entries = NULL;
    *entry = NULL;
    TRY(variants_describe(cache, identity->name, identity->fingerprint, false, &entries));
    *entry = json_incref(json_array_get(entries, 0));
    return ST_OK;
}

/* ---- Named locks ---- */

struct lock {
    pc_cache *cache;
    struct channel *channel; /* the daemon knows the lock as this connection's */
};

status_t cache_lock(pc_cache *cache, const char *name, double timeout_seconds, struct lock **lock) {
    if (!(*lock = calloc(1, sizeof **lock)))
        return fail_memory();
    (*lock)->cache = cache;
    struct call call = {.request = {.op = OP_LOCK, .name = slice_of_text(name)},
                        .effort = EFFORT_OPTIONAL,
                        .keep_channel = &(*lock)->channel};
    cache_prepare_wait(cache, timeout_seconds, &call.request);
    status_t status;
    while ((status = cache_call(cache, &call)) == ST_OK) {
        struct slice outcomes = call_reply(&call)->outcomes;
        bool is_held = outcomes.size && outcomes.data[0] == OUTCOME_HIT;
        answer_fini(&call.answer);
        if (is_held)
            return ST_OK;
        cache_give_back(cache, (*lock)->channel);
    }
    free(*lock);
    *lock = NULL;
    return status;
}

void cache_unlock(struct lock *lock) {
    if (!lock)
        return;
    struct failure failure;
    failure_save(&failure, ST_UNAVAILABLE);
    /* Closing the channel releases it too, but the daemon then forgets which datasets this process has open.
     */
    if (channel_post(lock->channel, &(struct message){.op = OP_UNLOCK}))
        cache_give_back(lock->cache, lock->channel);
    else
        channel_free(lock->channel);
    free(lock);
    failure_restore(&failure);
}
