#include "reconcile.h"

#include <sys/file.h>
#include <sys/mman.h>

#include "commit_log.h"
#include "decode.h"
#include "fetch.h"
#include "locks.h"
#include "mirror.h"
#include "text.h"

enum { KEYS_AT_ONCE = 512 };

struct pruning {
    const struct remote *remote;
    pc_dataset *local;
    bool has_unpushed; /* values that were put, and may be the only copy */
    size_t kept;
    struct quoted first_kept;
};

status_t reconcile_lock(const struct remote *remote, int *lock) {
    return lock_take(PATH("%s/base.lock", remote->folder), LOCK_EX, &remote->store.patience,
                     remote->store.gives_way, lock);
}

void reconcile_set_base(const struct remote *remote, uint64_t version) {
    remote->slate->synced = 0;
    remote->slate->base = version;
    msync(remote->slate, sizeof *remote->slate, MS_SYNC);
}

uint64_t reconcile_digest(const json_t *entry) {
    uint64_t state[] = {field_number(entry, "first_generation"), field_number(entry, "revision"),
                        field_number(entry, "records")};
    return checksum_64(slice_of(state, sizeof state), 0);
}

/* Compression changes a checksum, and so does another node's arithmetic. */
static bool is_outdated(struct pruning *pruning, const struct record *head, const struct outdated *old) {
    if (locator_source(head->source) != old->source)
        return false;
    bool stays = pruning->has_unpushed && head->checksum != old->checksum;
    if (stays && !pruning->kept++)
        pruning->first_kept = text_quote(old->key);
    return !stays;
}

static status_t drop_some(struct pruning *pruning, struct slice *rest) {
    struct outdated olds[KEYS_AT_ONCE];
    pc_query queries[KEYS_AT_ONCE];
    pc_record *heads[KEYS_AT_ONCE];
    uint8_t outcomes[KEYS_AT_ONCE];
    size_t count = 0;
    for (; count < KEYS_AT_ONCE && rest->size; count++) {
        if (!outdated_next(rest, &olds[count]))
            return fail(ST_CORRUPT, "a list of outdated records is malformed");
        queries[count] = (pc_query){.key = bytes_of_slice(olds[count].key)};
    }
    TRY(fetch_run(&(struct fetch){pruning->local, queries, count, PART_HEAD, .stay_as_stored = true,
                                  .records = heads, .outcomes = outcomes}));
    pc_bytes keys[KEYS_AT_ONCE];
    size_t dropped = 0;
    for (size_t i = 0; i < count; i++) {
        if (heads[i] && is_outdated(pruning, &heads[i]->layout, &olds[i]))
            keys[dropped++] = queries[i].key;
        pc_record_free(heads[i]);
    }
    return pc_delete(pruning->local, keys, dropped, NULL);
}

static status_t drop_listed(void *context, const struct commit *commit) {
    struct pruning *pruning = context;
    struct slice list;
    TRY(remote_blame(&pruning->remote->store, mirror_map(pruning->remote, commit->outdated, 0, &list)));
    status_t status = ST_OK;
    for (struct slice rest = list; rest.size && status == ST_OK;)
        status = drop_some(pruning, &rest);
    mirror_unmap(list);
    return status;
}

/* ST_DENIED if the daemon's records have to stay, though they are of another version. */
static status_t change_version(const struct link *link, pc_dataset *local, const struct commit *newest,
                               const json_t *entry) {
    struct slate *slate = link->remote.slate;
    /* A log's first version has replaced nothing, even if an earlier log was deleted. */
    bool is_older =
        newest->first > 1 && (slate->base || field_number(entry, "first_generation") < newest->started);
    if (field_number(entry, "records") && is_older) {
        bool has_copy = slate->base == BASE_SWAPPING || slate->pushed == reconcile_digest(entry);
        bool is_rebuilding = json_is_true(json_object_get(json_object_get(entry, "rebuild"), "running"));
        if (is_rebuilding)
            return ST_DENIED;
        if (!has_copy && (!slate->base || json_is_true(json_object_get(entry, "precious"))))
            return ST_DENIED;
        TRY(pc_dataset_flush(local));
        cache_log(link->cache,
                  "dataset %s was rebuilt or flushed in the remote, so this node's older records are dropped",
                  QUOTE_TEXT(local->name));
    }
    slate->pushed = slate->base ? 0 : slate->pushed;
    reconcile_set_base(&link->remote, newest->version);
    return ST_OK;
}

static status_t drop_outdated(const struct link *link, struct pruning *pruning, const struct commit *newest,
                              const json_t *entry) {
    const struct remote *remote = pruning->remote;
    bool is_pushed = remote->slate->pushed == reconcile_digest(entry);
    pruning->has_unpushed = !is_pushed && json_is_true(json_object_get(entry, "precious"));
    status_t status = log_visit_changes(remote, newest, remote->slate->synced, drop_listed, pruning);
    if (status == ST_DENIED && field_number(entry, "owner") != link->cache->own_uid)
        reconcile_set_base(remote, BASE_FOREIGN);
    TRY(status);
    if (pruning->kept)
        cache_log(link->cache,
                  "dataset %s: the remote has replaced or dropped %zu key%s, such as %s, whose values here "
                  "were put and may be newer, so "
                  "they stay; to read the remote's, `phonocache flush` them",
                  QUOTE_TEXT(remote->identity.name), pruning->kept, plural(pruning->kept),
                  pruning->first_kept.text);
    json_t *after = NULL;
    if (is_pushed && hub_local_entry(link->cache, &remote->identity, &after) == ST_OK &&
        field_number(after, "records") <= field_number(entry, "records"))
        remote->slate->pushed = reconcile_digest(after);
    json_decref(after);
    return ST_OK;
}

static status_t catch_up(struct link *link, const struct remote *remote, const struct commit *newest) {
    struct slate *slate = remote->slate;
    json_t *entry;
    TRY(hub_local_entry(link->cache, &remote->identity, &entry));
    struct pruning pruning = {.remote = remote};
    status_t status = link_local_handle(link, &pruning.local);
    if (status == ST_OK && slate->base != newest->version)
        status = change_version(link, pruning.local, newest, entry);
    if (status == ST_OK && field_number(entry, "records"))
        status = drop_outdated(link, &pruning, newest, entry);
    if (status == ST_OK)
        slate->synced = larger(slate->synced, newest->changed);
    pc_dataset_free(pruning.local);
    json_decref(entry);
    if (status != ST_DENIED || slate->base == newest->version)
        return status;
    if (!atomic_exchange(&link->warned_conflict, true))
        cache_log(link->cache, "dataset %s: " CONFLICT_TEXT, QUOTE_TEXT(remote->identity.name));
    return ST_OK;
}

static bool is_current(const struct slate *slate, const struct commit *newest) {
    return slate->base == newest->version && slate->synced >= newest->changed;
}

status_t reconcile(struct link *link, const struct remote *remote, struct edition **newest) {
    if (is_current(remote->slate, &(*newest)->commit))
        return ST_OK;
    int lock;
    TRY(reconcile_lock(remote, &lock));
    status_t status = ST_OK;
    /* Another process may have moved the daemon on to a version that is later still. */
    if (remote->slate->base && remote->slate->base != (*newest)->commit.version) {
        struct edition *later;
        if ((status = remote_blame(&remote->store, log_read_newest(remote, *newest, &later))) == ST_OK) {
            edition_release(*newest);
            *newest = later;
        }
    }
    /* A remote that has been emptied, or is not mounted, outdates nothing. */
    if (status == ST_OK && (*newest)->commit.version && !is_current(remote->slate, &(*newest)->commit))
        status = catch_up(link, remote, &(*newest)->commit);
    lock_release(lock);
    return status;
}
