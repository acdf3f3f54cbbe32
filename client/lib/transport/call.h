/* Calls to a cache's daemon over a pool of channels, with the retries that ride out a restart. */
#pragma once

#include "directory_id.h"
#include "outage.h"

struct pc_cache {
    struct endpoint endpoint;
    struct patience patience; /* the pattern for each call's own */
    void (*log)(void *context, const char *message);
    bool direct;
    struct outage outage;
    struct directory_id_watch watched;
    _Atomic bool warned;                 /* that the daemon is unavailable */
    _Atomic(pc_dataset *) file_digests;  /* made on first use */
    struct channel *idle;                /* under the process lock */
    _Atomic size_t max_value_size;       /* 0 until a daemon has said */
    struct remote_client *remote_client; /* NULL without a remote */
    owned_list pieces;                   /* of builds, that were read */
    bool ignores_builds;
    _Atomic uid_t own_uid; /* as in a channel; set before that */
};

enum effort {
    EFFORT_PERSIST,  /* ride out a restart, until the timeout */
    EFFORT_BRIEF,    /* give up on an absent daemon at once, and on a silent one within seconds */
    EFFORT_OPTIONAL, /* as brief, and do not even try during an outage */
};

/* One request and its reply. Start it zeroed, and declare it as SCOPED_CALL. */
struct call {
    struct message request;
    enum effort effort;
    struct channel **keep_channel; /* if set, gets the channel after a success */
    struct answer answer;
    bool repeated; /* the daemon may have seen the request twice */
};

static inline void call_fini(struct call *call) {
    answer_fini(&call->answer);
}

#define SCOPED_CALL SCOPED(call_fini) struct call

static inline const struct message *call_reply(const struct call *call) {
    return &call->answer.frame.message;
}

MUST_CHECK status_t cache_call(pc_cache *cache, struct call *call);

/* One attempt on a channel that an earlier call kept. */
MUST_CHECK status_t cache_call_on(pc_cache *cache, struct channel *channel, struct call *call);
void cache_give_back(pc_cache *cache, struct channel *channel);
void cache_close_idle(pc_cache *cache);

void cache_log(const pc_cache *cache, const char *format, ...) PRINTF_LIKE(2, 3);
/* For the library's own threads, which must not call the caller's hook: their warnings are appended here
 * instead, each with its NUL. */
void cache_divert_log(struct buffer *warnings);
/* Logs what another thread has gathered that way. */
void cache_log_diverted(const pc_cache *cache, const struct buffer *warnings);

/* Sends a request that has no reply, if that takes no waiting and no new daemon. */
void cache_post(pc_cache *cache, const struct message *request);

bool cache_is_connected(pc_cache *cache);

struct patience cache_patience(const pc_cache *cache, enum effort effort);

/* Fills in the fields of a request that may wait for another thread's lease or lock, until that has been held
 * for `timeout_seconds`. 0 means the default. */
void cache_prepare_wait(const pc_cache *cache, double timeout_seconds, struct message *request);
