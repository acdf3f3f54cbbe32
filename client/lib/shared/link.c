#include "link.h"

#include <stdlib.h>

#include "background.h"
#include "builds.h"
#include "catch_up.h"
#include "commit_log.h"
#include "mirror.h"
#include "text.h"

enum { FREE_LOOKS = 8, READ_LOOK_MS = 1000, COMPUTE_LOOK_MS = 5000, UNASKED_LOOK_MS = 30000 };

static void link_free(struct link *link) {
    for (size_t i = 0; i < RECENT_SHARDS; i++)
        contents_release(link->recent[i]);
    edition_release(link->edition);
    remote_fini(&link->remote);
    free(link);
}

void link_free_all(struct hub *hub) {
    for (struct link *link; (link = hub->links);) {
        hub->links = link->next;
        link_free(link);
    }
}

/* Adds `made`, unless that is NULL or another thread was first. */
static struct link *find_or_add(struct hub *hub, const struct identity *identity, struct link *made) {
    process_lock();
    struct link *link = hub->links;
    while (link && link->remote.identity.seed != identity->seed)
        link = link->next;
    if (!link && made) {
        made->next = hub->links;
        link = hub->links = made;
    }
    process_unlock();
    return link;
}

status_t link_of(pc_dataset *dataset, enum effort effort, struct link **link) {
    pc_cache *cache = dataset->cache;
    if (cache->hub && (*link = find_or_add(cache->hub, &dataset->identity, NULL)))
        return ST_OK;
    struct link *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->cache = cache;
    made->version = made->expected.version = dataset->kept_version;
    status_t status = hub_reach(cache, effort, &made->remote);
    if (status == ST_OK)
        status = remote_init(&made->remote, dataset->name, dataset->config, cache->hub->home->scope);
    if (status != ST_OK || (*link = find_or_add(cache->hub, &dataset->identity, made)) != made)
        link_free(made);
    return status;
}

struct remote link_remote(const struct link *link, enum effort effort) {
    struct remote remote = link->remote;
    hub_set_effort(link->cache, effort, &remote);
    return remote;
}

struct edition *link_edition(struct link *link) {
    process_lock();
    struct edition *edition = edition_retain(link->edition);
    process_unlock();
    return edition;
}

struct base link_expected(const struct link *link) {
    process_lock();
    struct base expected = link->expected;
    process_unlock();
    return expected;
}

static void expect(struct link *link, struct base base) {
    process_lock();
    link->epoch += base.version != link->expected.version || base.seen != link->expected.seen;
    link->expected = base;
    process_unlock();
}

static bool has_same_places(const struct edition *known, const struct edition *edition) {
    return known && known->commit.version == edition->commit.version &&
           known->commit.changed == edition->commit.changed;
}

/* Takes over the edition. Of two threads, the one with the older commit may come second. */
static void install(struct link *link, struct edition *edition, bool renews) {
    struct contents *outdated[RECENT_SHARDS] = {0};
    process_lock();
    struct edition *old = link->edition;
    if (!renews && old && old->commit.number > edition->commit.number) {
        old = edition;
    } else {
        if (!has_same_places(old, edition)) {
            memcpy((void *)outdated, (const void *)link->recent, sizeof outdated);
            memset((void *)link->recent, 0, sizeof outdated);
        }
        link->edition = edition;
        link->version = edition->commit.version;
    }
    process_unlock();
    edition_release(old);
    for (size_t i = 0; i < RECENT_SHARDS; i++)
        contents_release(outdated[i]);
}

/* A `version` of 0 is the log's first. */
static status_t go_back_to_version(const struct remote *remote, uint64_t version, struct edition **edition) {
    TRY(log_go_back(remote, version, edition));
    return !version || (*edition)->commit.version == version
               ? ST_OK
               : fail(ST_CORRUPT, "the dataset was deleted there, log and all; open the cache again");
}

static status_t check_not_vanished(const struct remote *remote, const struct edition *newest) {
    struct edition *seen;
    if (newest->commit.number || log_recall(remote, &seen) != ST_OK)
        return ST_OK;
    edition_release(seen);
    return fail(
        ST_UNAVAILABLE,
        "it has lost a dataset that this node has seen there, and may not be mounted; if it was deleted on "
        "purpose, `phonocache push NAME` publishes this node's records again, and `flush NAME` forgets it");
}

static status_t align(struct link *link, const struct remote *remote, struct edition *edition, bool creates) {
    struct base expected;
    TRY(catch_up(link, remote, edition, creates, &expected));
    expect(link, expected);
    return ST_OK;
}

/* `known` may be NULL. If it is from before the first commit, this job's records have gone into the first
 * version. */
static status_t adopt(struct link *link, const struct remote *remote, const struct edition *known,
                      struct edition **edition, bool renews) {
    const struct commit *newest = &(*edition)->commit;
    TRY(remote_blame(&remote->store, check_not_vanished(remote, *edition)));
    bool is_replaced =
        !renews && (link->version ? link->version != newest->version : known && newest->first > 1);
    if (is_replaced) {
        TRY(remote_blame(&remote->store, go_back_to_version(remote, link->version, edition)));
        cache_log(
            link->cache,
            "dataset %s was rebuilt or flushed in the remote; this job keeps the version that it began with",
            QUOTE_TEXT(remote->identity.name));
    }
    bool has_moved = !known || !has_same_places(known, *edition);
    TRY(renews || has_moved ? align(link, remote, *edition, false) : ST_OK);
    if (!is_replaced)
        log_remember(remote, *edition);
    /* The first segment changes when `gc` has joined shards. */
    if (!is_replaced &&
        (has_moved || known->commit.segments->object.tag != (*edition)->commit.segments->object.tag))
        shard_list_drop_others(remote, *edition);
    if (!(*edition)->commit.number)
        hub_tell_if_absent(link->cache, &remote->store);
    install(link, edition_retain(*edition), renews);
    link->is_final = is_replaced;
    return ST_OK;
}

status_t link_refresh(struct link *link, enum effort effort, bool renews) {
    if (link->is_final && !renews)
        return ST_OK;
    struct remote remote = link_remote(link, effort);
    struct edition *known = link_edition(link);
    struct edition *newest;
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    status_t status = remote_blame(&remote.store, log_read_newest(&remote, renews ? NULL : known, &newest));
    if (status == ST_OK && newest != known)
        status = adopt(link, &remote, known, &newest, renews);
    if (status == ST_OK)
        link->looked_ns = began_ns;
    edition_release(newest);
    edition_release(known);
    return status;
}

status_t link_explain(const struct link *link) {
    return link && link->has_conflict && !link->is_final
               ? fail(ST_BUSY, CONFLICT_TEXT)
               : fail(ST_BUSY, "it was rebuilt or flushed everywhere after this process had opened "
                               "it; open the cache again to store in the new version");
}

status_t link_realign(pc_dataset *dataset, const struct call *call) {
    struct link *link = dataset->link;
    if (!link || link->is_final || (call->request.op != OP_PUT && clock_coarse_ms() < link->refused_until_ms))
        return link_explain(link);
    TRY(hub_tolerate(link->cache, link_refresh(link, EFFORT_OPTIONAL, false)));
    struct remote remote = link_remote(link, call->effort);
    struct edition *edition = link_edition(link);
    link->creates_shared = call->request.shared;
    status_t status = link->is_final || (link->version && !edition)
                          ? link_explain(link)
                          : align(link, &remote, edition, call->request.config.size > 0);
    edition_release(edition);
    if (status == ST_OK && link->has_conflict)
        status = link_explain(link);
    link->refused_until_ms = status == ST_BUSY ? clock_coarse_ms() + READ_LOOK_MS : 0;
    return status;
}

bool link_may_look(struct link *link, enum effort effort) {
    _Atomic uint64_t *due_ms = &link->looks_due_ms[effort != EFFORT_PERSIST];
    uint64_t every_ms = effort == EFFORT_PERSIST ? READ_LOOK_MS : COMPUTE_LOOK_MS;
    uint64_t now = clock_coarse_ms();
    uint64_t due = larger(*due_ms, now);
    if (due - now > FREE_LOOKS * every_ms)
        return false;
    *due_ms = due + every_ms;
    return true;
}

/* Another user may have brought the daemon to a later version. */
static void recall(struct link *link) {
    struct edition *edition;
    json_auto_t *entry = NULL;
    if (log_recall(&link->remote, &edition) != ST_OK)
        return;
    uint64_t version = link->version;
    if (!version && hub_local_entry(link->cache, &link->remote.identity, &entry) == ST_OK &&
        field_number(entry, "seen") > edition->commit.number)
        version = field_number(entry, "base");
    if (version && version != edition->commit.version) {
        edition_release(edition);
        return;
    }
    expect(link, base_of_commit(&edition->commit));
    install(link, edition, false);
}

static void note_look(struct link *link) {
    link->process = process_id();
    link->look_due_ms = clock_coarse_ms() + UNASKED_LOOK_MS;
}

static status_t look_unasked(struct link *link) {
    note_look(link);
    status_t status = link_refresh(link, EFFORT_OPTIONAL, false);
    TRY(hub_tolerate(link->cache, status));
    if (link->is_met)
        return ST_OK;
    if (status != ST_OK)
        recall(link);
    link->is_met = true;
    if (link->has_found_results)
        background_wake(link);
    return ST_OK;
}

status_t link_meet(pc_dataset *dataset, enum effort effort, struct link **link) {
    TRY((*link = dataset->link) ? ST_OK : link_of(dataset, effort, link));
    TRY(!(*link)->is_met || link_is_due(*link) ? look_unasked(*link) : ST_OK);
    if (!dataset->link)
        dataset->link = *link;
    return ST_OK;
}

/* A look that began after this is fresh enough for link_newest(); 0 if none is. */
static _Thread_local uint64_t fresh_since_ns;

bool sharing_look_once(bool once) {
    bool was = fresh_since_ns;
    fresh_since_ns = once ? clock_ns(CLOCK_MONOTONIC) : 0;
    return was;
}

status_t link_newest(pc_dataset *dataset, struct edition **edition) {
    *edition = NULL;
    if (!dataset->is_shared)
        return ST_OK;
    uint64_t since_ns = fresh_since_ns ? fresh_since_ns : clock_ns(CLOCK_MONOTONIC);
    struct link *link;
    TRY(link_meet(dataset, dataset->is_hurried ? EFFORT_OPTIONAL : EFFORT_PERSIST, &link));
    struct edition *known = link_edition(link);
    bool is_optional = dataset->is_hurried || known;
    edition_release(known);
    status_t status = link->looked_ns >= since_ns
                          ? ST_OK
                          : link_refresh(link, is_optional ? EFFORT_OPTIONAL : EFFORT_PERSIST, false);
    TRY(is_optional ? hub_tolerate(dataset->cache, status) : status);
    if (!edition_has_records(*edition = link_edition(link))) {
        edition_release(*edition);
        *edition = NULL;
    }
    return ST_OK;
}

status_t link_local_handle(struct link *link, const struct base *base, pc_dataset **local) {
    pc_dataset_options options = {.size = sizeof options, .config = link->remote.config};
    TRY(pc_dataset_new(link->cache, link->remote.identity.name, &options, local));
    sharing_keep_local(*local);
    builds_ignore(*local);
    pc_dataset_inspect(*local);
    (*local)->link = base ? NULL : link;
    (*local)->has_fixed_base = base != NULL;
    (*local)->fixed_base = base ? *base : (struct base){0};
    return ST_OK;
}

void link_add_recent(struct link *link, const struct edition *edition, struct contents *contents) {
    process_lock();
    if (has_same_places(link->edition, edition)) {
        struct contents **slot = &link->recent[link->next_recent++ % RECENT_SHARDS];
        struct contents *oldest = *slot;
        *slot = contents;
        contents = oldest;
    }
    process_unlock();
    contents_release(contents);
}

/* The newest first. */
static size_t borrow_recent(struct link *link, const struct edition *edition, struct contents **recent) {
    size_t count = 0;
    process_lock();
    for (size_t i = 1; i <= RECENT_SHARDS && has_same_places(link->edition, edition); i++)
        if ((recent[count] = link->recent[(link->next_recent - i) % RECENT_SHARDS]))
            recent[count++]->references++;
    process_unlock();
    return count;
}

status_t link_find(struct link *link, const struct remote *remote, struct edition *edition,
                   const pc_query *queries, size_t count, struct found *found, struct contents **holders) {
    struct contents *recent[RECENT_SHARDS];
    size_t recent_count = borrow_recent(link, edition, recent);
    struct buffer others = {0};
    for (size_t i = 0, last = 0; i < count; i++) {
        struct key_digest key = key_digest_of(slice_of_bytes(queries[i].key));
        const struct locator *at = NULL;
        /* Keys often come shard by shard. */
        for (size_t tried = 0; tried < recent_count && !at; tried++, last += !at)
            at = locators_find(
                (struct locators){recent[last % recent_count]->sorted, recent[last % recent_count]->count},
                key);
        found[i] =
            at ? (struct found){*at, recent[last % recent_count]->shard} : (struct found){.at.key = key};
        if (holders && (holders[i] = at ? recent[last % recent_count] : NULL))
            holders[i]->references++;
        if (!at)
            buffer_append(&others, &key, sizeof key);
    }
    while (recent_count)
        contents_release(recent[--recent_count]);
    status_t status = buffer_status(&others);
    if (status == ST_OK && others.size)
        status = edition_prepare(remote, edition, (const struct key_digest *)others.data,
                                 others.size / sizeof(struct key_digest), sizeof(struct key_digest));
    for (size_t i = 0; i < count && others.size && status == ST_OK; i++)
        if (!found[i].at.size)
            status = edition_find(remote, edition, found[i].at.key, &found[i]);
    buffer_fini(&others);
    return status;
}

void sharing_keep_local(pc_dataset *dataset) {
    dataset->is_shared = false;
}

void sharing_take_only_traced(pc_dataset *dataset) {
    dataset->takes_only_traced = true;
}

void sharing_pass_over_daemon(pc_dataset *dataset, bool passes) {
    dataset->passes_over_daemon = passes && dataset->is_shared;
}

status_t sharing_look(pc_dataset *dataset) {
    return dataset->is_shared && dataset->link ? look_unasked(dataset->link) : ST_OK;
}

uint64_t sharing_version(const pc_dataset *dataset) {
    return dataset->link ? dataset->link->version : dataset->kept_version;
}

void sharing_keep_version(pc_dataset *dataset, uint64_t version) {
    dataset->kept_version = version;
}

status_t sharing_renew(pc_dataset *dataset) {
    struct link *link;
    if (!dataset->is_shared)
        return ST_OK;
    status_t status = dataset_attach(dataset, EFFORT_PERSIST);
    if (status == ST_OK)
        status = link_of(dataset, EFFORT_PERSIST, &link);
    if (status == ST_OK)
        status = link_refresh(link, EFFORT_PERSIST, true);
    if (status == ST_OK) {
        note_look(link);
        link->is_met = true;
        dataset->link = link;
    }
    return dataset_blame(dataset, NO_SLICE, status);
}
