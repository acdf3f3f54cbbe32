/* `gc`. */
#include "collect.h"
#include "names.h"
#include "remote_client.h"
#include "sharing.h"
#include "text.h"

struct collecting {
    struct remote remote;
    uint64_t before;
    bool is_dry;
    json_t *variants;
    struct collected collected;
    struct failure damage;
};

static status_t sweep(struct collecting *collecting, const struct remote *remote) {
    return collect_unnamed(remote, collecting->before, collecting->is_dry, &collecting->collected);
}

static status_t join(struct collecting *collecting, const struct remote *remote) {
    return collect_small_shards(remote, &collecting->collected);
}

/* One damaged variant must not keep the others from being cleaned. */
static status_t for_each(struct collecting *collecting,
                         status_t (*step)(struct collecting *collecting, const struct remote *remote)) {
    for (size_t i = 0; i < json_array_size(collecting->variants); i++) {
        const json_t *variant = json_array_get(collecting->variants, i);
        struct remote remote = collecting->remote;
        status_t status = remote_init(&remote, field_text(variant, "name"), field_text(variant, "config"));
        if (status == ST_OK && (status = step(collecting, &remote)) != ST_OK)
            failure_set("dataset %s: %s", QUOTE_TEXT(remote.identity.name), failure_text());
        remote_fini(&remote);
        if (status == ST_CORRUPT)
            failure_save(&collecting->damage, status);
        else
            TRY(status);
    }
    return ST_OK;
}

/* Deleting comes first, since joining needs room. */
static status_t collect(pc_cache *cache, struct collecting *collecting) {
    const struct store *store = &collecting->remote.store;
    TRY(names_list(store, "", &collecting->variants));
    if (!json_array_size(collecting->variants))
        remote_client_tell_if_absent(cache, store);
    TRY(collect_incoming(store, collecting->before, collecting->is_dry, &collecting->collected));
    TRY(for_each(collecting, sweep));
    status_t status = collecting->is_dry ? ST_OK : for_each(collecting, join);
    if (status == ST_FULL)
        cache_log(cache, "the remote has no room to join small shards: %s", failure_text());
    return status == ST_OK || status == ST_FULL ? failure_restore(&collecting->damage) : status;
}

status_t sharing_collect(pc_cache *cache, double age_seconds, bool is_dry, struct sweep_counts *counts) {
    uint64_t now = (uint64_t)time(NULL) + 1;
    struct collecting collecting = {.before = age_seconds < (double)now ? now - (uint64_t)age_seconds : 0,
                                    .is_dry = is_dry};
    TRY(remote_client_reach(cache, EFFORT_PERSIST, &collecting.remote));
    status_t status = collect(cache, &collecting);
    json_decref(collecting.variants);
    const struct collected *collected = &collecting.collected;
    *counts = (struct sweep_counts){collected->objects, collected->bytes, collected->joined};
    return remote_blame(&collecting.remote.store, status);
}
