#include "call.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "text.h"

enum { BRIEF_TIMEOUT_MS = 5000, DEFAULT_LEASE_MS = 600000 };

static struct channel *take_idle(pc_cache *cache) {
    uint64_t directory_id = directory_id_look(&cache->watched, &cache->endpoint);
    for (;;) {
        process_lock();
        struct channel *channel = cache->idle;
        if (channel)
            cache->idle = channel->next_idle;
        process_unlock();
        if (!channel || (channel->fd >= 0 && channel->directory_id == directory_id))
            return channel;
        channel_free(channel);
    }
}

void cache_give_back(pc_cache *cache, struct channel *channel) {
    if (!channel || channel->fd < 0) {
        channel_free(channel);
        return;
    }
    process_lock();
    channel->next_idle = cache->idle;
    cache->idle = channel;
    process_unlock();
}

void cache_close_idle(pc_cache *cache) {
    for (struct channel *channel; (channel = take_idle(cache));)
        channel_free(channel);
}

struct patience cache_patience(const pc_cache *cache, enum effort effort) {
    struct patience patience = cache->patience;
    if (effort != EFFORT_PERSIST)
        patience.limit_ms = smaller(patience.limit_ms, BRIEF_TIMEOUT_MS);
    patience_renew(&patience);
    return patience;
}

/* Names this thread to the daemon, which looks for cycles among waiting threads. Process ids alone repeat
 * across containers, and a forked child must not pass for its parent. */
static uint64_t thread_name(void) {
    static _Thread_local uint64_t name;
    static _Thread_local pid_t named_in;
    if (named_in != process_id()) {
        named_in = process_id();
        if (getrandom(&name, sizeof name, GRND_NONBLOCK) != sizeof name)
            name = clock_ns(CLOCK_MONOTONIC) << 22 ^ (uint64_t)named_in;
    }
    return name | 1;
}

void cache_prepare_wait(const pc_cache *cache, double timeout_seconds, struct message *request) {
    request->thread = thread_name();
    request->wait_ms = cache_patience(cache, EFFORT_OPTIONAL).limit_ms / 4;
    request->lease_ms = timeout_seconds ? milliseconds(timeout_seconds) : DEFAULT_LEASE_MS;
}

static void explain_absence(const char *socket) {
    struct stat found;
    if (stat(socket, &found) == 0 && S_ISDIR(found.st_mode))
        failure_set("cannot connect to %s, which is a directory; give it to --dir or phonocache.open()",
                    QUOTE_TEXT(socket));
    else
        failure_set(
            "%s; no daemon runs there: start one with `%s`. For the cache of phonocache.open(\"DIR\"), give "
            "--dir DIR",
            failure_text(),
            strcmp(socket, SYSTEM_SOCKET) == 0 ? "sudo systemctl start phonocache.socket"
                                               : "phonocached --dir DIR --socket PATH");
}

/* Connects, starting a private daemon if need be. Whatever it returns is final for this call. */
static status_t connect_anew(pc_cache *cache, enum effort effort, const struct patience *patience,
                             struct channel **channel) {
    const struct endpoint *endpoint = &cache->endpoint;
    for (uint64_t pause_ms = 1;; pause_ms = smaller(2 * pause_ms, 100)) {
        status_t status = channel_new(endpoint, channel);
        if (status != ST_UNAVAILABLE)
            return status;
        if (errno == EAGAIN) {
            failure_set("the daemon at %s accepts no connections", QUOTE_TEXT(endpoint->socket));
        } else if (endpoint->directory) {
            if (!directory_id_of(endpoint) && atomic_exchange(&cache->watched.directory_id, 0))
                cache_log(cache, "the cache in %s has been moved or removed; starting an empty one there",
                          QUOTE_TEXT(endpoint->directory));
            TRY(endpoint_start_daemon(endpoint, patience));
        } else {
            explain_absence(endpoint->socket);
            if (effort != EFFORT_PERSIST)
                return ST_UNAVAILABLE;
        }
        TRY(patience_pause(patience, pause_ms));
    }
}

static _Thread_local struct buffer *diverted;

void cache_divert_log(struct buffer *warnings) {
    diverted = warnings;
}

void cache_log(const pc_cache *cache, const char *format, ...) {
    char text[FAILURE_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (diverted) {
        buffer_append(diverted, text, strlen(text) + 1);
        return;
    }
    SCOPED_BUFFER printable = {0};
    text_append_printable(&printable, slice_of_text(text));
    if (cache->log && !patience_is_bound())
        cache->log(cache->patience.context, buffer_text(&printable));
}

void cache_log_diverted(const pc_cache *cache, const struct buffer *warnings) {
    for (size_t at = 0; at < warnings->size; at += strlen((const char *)warnings->data + at) + 1)
        cache_log(cache, "%s", (const char *)warnings->data + at);
}

/* `patience` is a copy: bytes that move extend this attempt alone, or a daemon that dies at each request
 * would hold the caller for ever. */
static status_t attempt(pc_cache *cache, struct channel *channel, struct patience patience,
                        struct call *call) {
    uint64_t sent_before = channel->requests_sent;
    answer_fini(&call->answer);
    status_t status = channel_exchange(channel, &call->request, &patience, &call->answer);
    if (channel->greeted) {
        cache->own_uid = channel->own_uid;
        cache->max_value_size = channel->max_value_size;
    }
    struct slice notice = call_reply(call)->notice;
    if (notice.size)
        cache_log(cache, "%.*s", (int)notice.size, (const char *)notice.data);
    if (status != ST_UNAVAILABLE && status != ST_OK && status != ST_INTERRUPTED && !channel->greeted)
        return fail(status, "cannot connect to %s: %s", QUOTE_TEXT(cache->endpoint.socket), failure_text());
    if (status != ST_UNAVAILABLE)
        return status;
    call->repeated |= channel->requests_sent != sent_before;
    return fail(status, "the daemon at %s is unavailable: %s; check that it runs, and its log",
                QUOTE_TEXT(cache->endpoint.socket), failure_text());
}

static status_t keep_trying(pc_cache *cache, const struct patience *patience, struct call *call) {
    for (uint64_t pause_ms = 0;; pause_ms = smaller(2 * pause_ms + 1, 100)) {
        struct channel *channel = take_idle(cache);
        if (!channel) {
            TRY(connect_anew(cache, call->effort, patience, &channel));
            directory_id_look(&cache->watched, &cache->endpoint);
        }
        status_t status = attempt(cache, channel, *patience, call);
        bool is_other_directory = channel->is_other_directory;
        bool is_other_release = status == ST_UNSUPPORTED && !channel->greeted;
        if (status == ST_OK && call->keep_channel)
            *call->keep_channel = channel;
        else
            cache_give_back(cache, channel);
        /* That is as good as no daemon, and waiting will not change it. */
        if (is_other_release)
            return ST_UNAVAILABLE;
        if (status != ST_UNAVAILABLE)
            return status;
        if (is_other_directory)
            TRY(endpoint_start_daemon(&cache->endpoint, patience));
        TRY(patience_pause(patience, pause_ms));
    }
}

/* An absent daemon costs nothing to try again. A silent one costs the timeout, and one that cannot start a
 * process. */
static status_t note_outcome(pc_cache *cache, const struct patience *patience, status_t status) {
    if (status == ST_OK)
        outage_forget(&cache->outage);
    else if (status == ST_UNAVAILABLE && (clock_ms() >= patience->deadline_ms || cache->endpoint.directory))
        outage_begin(&cache->outage);
    return status;
}

status_t cache_call(pc_cache *cache, struct call *call) {
    if (call->effort == EFFORT_OPTIONAL && outage_goes_on(&cache->outage, &cache->endpoint))
        return outage_explain(&cache->outage);
    struct patience patience = cache_patience(cache, call->effort);
    return note_outcome(cache, &patience, keep_trying(cache, &patience, call));
}

status_t cache_call_on(pc_cache *cache, struct channel *channel, struct call *call) {
    struct patience patience = cache_patience(cache, call->effort);
    status_t status = attempt(cache, channel, patience, call);
    return clock_ms() >= patience.deadline_ms ? note_outcome(cache, &patience, status) : status;
}

bool cache_is_connected(pc_cache *cache) {
    process_lock();
    bool is_connected = cache->idle && cache->idle->fd >= 0;
    process_unlock();
    return is_connected;
}

void cache_post(pc_cache *cache, const struct message *request) {
    /* An idle channel may have outlived its daemon, and then a new one gets a try. */
    for (bool fresh = false; !fresh;) {
        struct channel *channel = take_idle(cache);
        fresh = !channel;
        if (fresh && channel_new(&cache->endpoint, &channel) != ST_OK)
            return;
        channel_post(channel, request);
        bool alive = channel->fd >= 0;
        cache_give_back(cache, channel);
        if (alive)
            return;
    }
}
