/* One connection to the daemon, used by one thread at a time. After any failure of the transport it is dead
 * for good, so a late reply can never answer a later request. A forked child finds it dead too. */
#pragma once

#include <sys/types.h>

#include "endpoint.h"
#include "message.h"
#include "process.h"

struct channel {
    struct resource resource;
    struct channel *next_idle;
    const struct endpoint *endpoint;
    int fd; /* -1 once dead */
    uint64_t last_id;
    uint64_t requests_sent; /* whole */
    bool greeted, answers_quickly;
    bool may_fill_silently;  /* as the last reply said */
    bool is_other_directory; /* it reached the daemon of another directory */
    uint64_t version;        /* of the daemon's protocol; 0 until it has said */
    uint64_t directory_id;   /* that it was made for; see directory_id.h */
    uid_t own_uid;           /* as the daemon sees it, which differs in a user namespace */
    pid_t daemon_pid;        /* in this process's namespace; 0 if it is outside */
    size_t max_value_size;
};

/* A reply, with the descriptors that came with it. */
struct answer {
    struct frame frame;
    int fds[2];
    size_t fd_count;
    uint64_t directory_id; /* its channel's */
};

void answer_fini(struct answer *answer);

/* Connects and sends the greeting, without waiting. ST_UNAVAILABLE, with errno set, if nobody accepts. */
MUST_CHECK status_t channel_new(const struct endpoint *endpoint, struct channel **channel);
void channel_free(struct channel *channel);

/* Returns the reply's status. `answer` holds something only on ST_OK, and not with `no_reply`. A daemon of
 * another protocol gets no request but STOP, and the result is ST_UNSUPPORTED. */
MUST_CHECK status_t channel_exchange(struct channel *channel, const struct message *request,
                                     struct patience *patience, struct answer *answer);

/* Sends a request that has no reply, if that takes no waiting. */
bool channel_post(struct channel *channel, const struct message *request);
