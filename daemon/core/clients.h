/* What the core remembers of each connection between its requests. */
#pragma once

#include "lease.h"

/* A connection holds at most one named lock. */
struct held_lock {
    uint64_t name_hash; /* 0 for none */
    uint64_t thread, since_ms;
};

struct client {
    LIST_ENTRY(client) link;
    struct core *core;
    struct peer *peer;
    struct lease_holder holder;
    struct buffer opened; /* the seeds of the variants that it has used */
    struct held_lock lock;
    struct snapshot *snapshot; /* NULL unless it has asked for one */
};

/* `client` starts zeroed. */
void client_init(struct client *client, struct core *core, struct peer *peer);
void client_fini(struct client *client);

/* Releases its named lock, if it has one, and wakes those that wait for it. */
void client_unlock(struct client *client);

/* Keeps the variant from being evicted while this connection lasts, or until its process closes it. */
void client_open_variant(struct client *client, const struct variant *variant);
void client_close_variant(const struct client *client, const struct variant *variant);
bool clients_any_has_open(const struct variant *variant);
