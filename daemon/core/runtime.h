/* What the program around the core gives it: threads, a timer, peers and options. */
#pragma once

#include <sys/types.h>

#include "message.h"
#include "settings.h"

struct job {
    void (*run)(struct job *job);  /* on another thread */
    void (*done)(struct job *job); /* afterwards, on the loop, exactly once */
    struct job *next;              /* for the runtime's use */
};

/* The write lane and the copy lane have one thread each. */
enum lane { LANE_READ, LANE_WRITE, LANE_COPY, LANE_COUNT };

/* What the core needs from the program around it. None of these calls back before it returns. */
struct runtime {
    void (*submit)(struct runtime *runtime, enum lane lane, struct job *job);
    /* Asks for a core_tick() in at most `ms`. One comes every second anyway. */
    void (*tick_within)(struct runtime *runtime, uint64_t ms);
    void (*stop)(struct runtime *runtime);
};

struct reply {
    struct buffer frame; /* prefix and message; empty if there was no memory for them */
    struct buffer attachment;
    int fds[2]; /* borrowed until send() returns */
    size_t fd_count;
    bool hang_up;
    bool is_silent; /* the request has ended, and nothing is sent */
};

/* The other end of a connection. */
struct peer {
    uid_t uid;
    pid_t pid;
    /* Takes over the reply's buffers, and does not call into the core before it returns. */
    void (*send)(struct peer *peer, struct reply *reply);
    /* Whether it has sent anything that has not been dealt with. */
    bool (*has_input)(struct peer *peer);
};

struct core_options {
    struct data_directory *directory;
    const char *socket; /* for status; a relative path is in the directory */
    size_t max_value_size;
    struct setting_values flags;
    size_t max_open_generations; /* 0 for no limit */
    uint64_t linger_ms;          /* the least time between commits that nobody waits for */
    bool private;                /* admit the daemon's own user only */
    bool activated;              /* systemd owns the socket */
};

struct core;
