/* Which daemon a cache talks to, and starting it if it is a private one. */
#pragma once

#include "files.h"
#include "patience.h"
#include "phonocache.h"

#define SYSTEM_SOCKET "/run/phonocache.sock"

struct endpoint {
    char *socket;
    char *directory;      /* NULL unless the daemon is a private one, which may be started */
    char *data;           /* the folder in it by which it is known */
    char *daemon_program; /* NULL to search for it */
};

/* Call endpoint_fini() even if this fails. */
MUST_CHECK status_t endpoint_init(struct endpoint *endpoint, const pc_options *options);
void endpoint_fini(struct endpoint *endpoint);

/* This user's default directory, on a local disk. */
MUST_CHECK status_t endpoint_user_directory(struct path *directory);

/* Starts the private daemon, and waits until it is ready. ST_OK also if another has the directory, be it
 * starting or stopping. */
MUST_CHECK status_t endpoint_start_daemon(const struct endpoint *endpoint, const struct patience *patience);
