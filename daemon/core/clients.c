#include "clients.h"

#include "snapshot.h"
#include "variant_tasks.h"
#include "waiters.h"

void client_init(struct client *client, struct core *core, struct peer *peer) {
    client->core = core;
    client->peer = peer;
    core->client_count++;
    LIST_INSERT_HEAD(&core->clients, client, link);
}

void client_unlock(struct client *client) {
    if (client->lock.name_hash)
        waiters_wake(client->core, client->lock.name_hash);
    client->lock = (struct held_lock){0};
}

void client_fini(struct client *client) {
    client_unlock(client);
    client->core->client_count--;
    LIST_REMOVE(client, link);
    buffer_fini(&client->opened);
    snapshot_abandon(client->snapshot);
    variant_forget_rebuilder(client->core, client->peer);
    lease_void_holder(&client->holder);
}

static uint64_t *find_open(const struct client *client, uint64_t seed) {
    uint64_t *seeds = (uint64_t *)client->opened.data;
    for (size_t i = client->opened.size / sizeof seed; i-- > 0;)
        if (seeds[i] == seed)
            return &seeds[i];
    return NULL;
}

void client_open_variant(struct client *client, const struct variant *variant) {
    uint64_t seed = variant->identity.seed;
    if (find_open(client, seed))
        return;
    /* Some of so many have been flushed, most likely the oldest. */
    if (client->opened.size >= 2 * sizeof seed * MAX_DATASETS)
        buffer_consume(&client->opened, sizeof seed);
    buffer_append(&client->opened, &seed, sizeof seed);
}

/* A process in another pid namespace has the id 0. */
static bool is_same_process(const struct client *a, const struct client *b) {
    return a == b || (a->peer->pid && a->peer->pid == b->peer->pid);
}

void client_close_variant(const struct client *client, const struct variant *variant) {
    struct client *other;
    LIST_FOREACH (other, &client->core->clients, link) {
        uint64_t *seed = is_same_process(client, other) ? find_open(other, variant->identity.seed) : NULL;
        if (seed) {
            other->opened.size -= sizeof *seed;
            memmove(seed, other->opened.data + other->opened.size, sizeof *seed);
        }
    }
}

bool clients_any_has_open(const struct variant *variant) {
    const struct client *client;
    LIST_FOREACH (client, &variant->core->clients, link)
        if (find_open(client, variant->identity.seed))
            return true;
    return false;
}
