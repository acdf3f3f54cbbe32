#include "clients.h"

#include "snapshot.h"
#include "text.h"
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
    lease_void_claimant(&client->claimant);
}

static uint64_t *find_open(const struct client *client, uint64_t seed) {
    uint64_t *seeds = (uint64_t *)client->opened.data;
    for (size_t i = client->opened.size / sizeof seed; i-- > 0;)
        if (seeds[i] == seed)
            return &seeds[i];
    return NULL;
}

void client_note_open(struct client *client, const struct variant *variant) {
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

void client_note_closed(const struct client *client, const struct variant *variant) {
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

static void add_to(json_t *process, const char *field, size_t more) {
    json_t *number = json_object_get(process, field);
    json_integer_set(number, json_integer_value(number) + (json_int_t)more);
}

json_t *clients_status(const struct core *core) {
    json_t *list = json_array();
    json_t *by_process = json_object();
    const struct client *client;
    LIST_FOREACH (client, &core->clients, link) {
        const struct peer *peer = client->peer;
        struct formatted name = text_format("%d %u", (int)peer->pid, peer->uid);
        json_t *process = json_object_get(by_process, name.text);
        if (!process) {
            process = json_pack("{s:i, s:I, s:i, s:i}", "pid", (int)peer->pid, "uid", (json_int_t)peer->uid,
                                "connections", 0, "leases", 0);
            if (json_array_append_new(list, process) != 0 ||
                json_object_set(by_process, name.text, process) != 0) {
                json_decref(list);
                list = NULL;
                break;
            }
        }
        add_to(process, "connections", 1);
        add_to(process, "leases", client->claimant.count);
    }
    json_decref(by_process);
    return list;
}
