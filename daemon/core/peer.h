/* The other end of a connection, and what is sent to it. */
#pragma once

#include <sys/types.h>

#include "bytes.h"

struct reply {
    struct buffer frame; /* prefix and message; empty if there was no memory for them */
    struct buffer attachment;
    int fds[2]; /* borrowed until send() returns */
    size_t fd_count;
    bool hang_up;
    bool is_silent; /* the request has ended, and nothing is sent */
};

struct peer {
    uid_t uid;
    pid_t pid;
    /* Takes over the reply's buffers, and does not call into the core before it returns. */
    void (*send)(struct peer *peer, struct reply *reply);
    /* Whether it has sent anything that has not been dealt with. */
    bool (*has_input)(struct peer *peer);
};
