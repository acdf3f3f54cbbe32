#include "background.h"

#include <sys/file.h>
#include <unistd.h>

#include "detached.h"
#include "locks.h"
#include "text.h"

#define PUBLISHER_LOCK "%s/publisher.lock"
#define BUILDING_LOCK "%s/building.lock"
#define TROUBLE "trouble"

enum {
    SEEN_MS = 1000,   /* a publisher that was there so recently still is */
    LINGER_MS = 3000, /* after its last result */
    POLL_MS = 500,
    LONGEST_GAP_MS = 30000,
    BUILDING_GAP_MS = 300000,
    RETRY_MS = 5000,
    GIVE_UP_MS = 600000,
    TROUBLE_SECONDS = 60,
};

static void warn(struct link *link, const char *cause) {
    if (!link->cache->hub->warned && !atomic_exchange(&link->warned_publisher, true))
        cache_log(link->cache, "dataset %s: what is computed here is not published for now: %s",
                  QUOTE_TEXT(link->remote.identity.name), cause);
}

/* Tells of what the publisher has met with. True if that was a moment ago. */
static bool has_trouble(struct link *link) {
    struct path path = path_format("%s/" TROUBLE, link->remote.folder);
    struct stat found;
    struct buffer cause = {0};
    bool is_recent = stat(path.text, &found) == 0 && found.st_mtime + TROUBLE_SECONDS > time(NULL);
    if (is_recent && file_read(path.text, FAILURE_TEXT_SIZE, &cause) == ST_OK)
        warn(link, buffer_text(&cause));
    buffer_fini(&cause);
    return is_recent;
}

static status_t start_publisher(const struct link *link) {
    pc_cache *cache = link->cache;
    const char *daemon = cache->endpoint.daemon_program;
    struct path program =
        daemon ? path_format("%s/phonocache", path_parent(daemon).text) : program_find("phonocache");
    struct formatted address =
        text_format("%s@%s", link->remote.identity.name, link->remote.identity.fingerprint);
    /* By its socket, so that it never starts a daemon that was stopped. */
    char *arguments[] = {program.text,    "--socket", cache->endpoint.socket, "--remote",
                         cache->hub->url, "push",     "--background",         "--",
                         address.text,    NULL};
    struct patience patience = cache_patience(cache, EFFORT_OPTIONAL);
    patience.interrupted = NULL;
    return detached_start(arguments, link->remote.store.environment, &patience);
}

void background_wake(struct link *link) {
    uint64_t now = clock_coarse_ms();
    int lock;
    if (link->publisher_seen_ms > now - smaller(now, SEEN_MS))
        return;
    link->publisher_seen_ms = now;
    if (has_trouble(link) ||
        lock_take(PATH(PUBLISHER_LOCK, link->remote.folder), LOCK_SH, NULL, false, &lock) != ST_OK)
        return;
    lock_release(lock);
    if (start_publisher(link) != ST_OK)
        warn(link, failure_text());
}

status_t sharing_begin_build(pc_dataset *dataset) {
    struct patience patience = cache_patience(dataset->cache, EFFORT_PERSIST);
    dataset->removes_everywhere = true;
    return !dataset->link || dataset->building_lock >= 0
               ? ST_OK
               : lock_take(PATH(BUILDING_LOCK, dataset->link->remote.folder), LOCK_SH, &patience, false,
                           &dataset->building_lock);
}

/* ---- The publisher's side ---- */

struct publishing {
    struct link *link;
    status_t (*publish)(void *context);
    void *context;
};

static bool has_results(const struct link *link) {
    json_auto_t *entry = NULL;
    return hub_local_entry(link->cache, &link->remote.identity, &entry) == ST_OK &&
           field_number(entry, "unpublished_results");
}

static bool is_building(const struct link *link) {
    int lock;
    status_t status = lock_take(PATH(BUILDING_LOCK, link->remote.folder), LOCK_EX, NULL, false, &lock);
    lock_release(lock);
    return status == ST_BUSY;
}

static status_t publish_once(const struct publishing *publishing) {
    const struct remote *remote = &publishing->link->remote;
    struct failure failure;
    failure_save(&failure, publishing->publish(publishing->context));
    if (failure.code == ST_OK || failure.code == ST_MISS ||
        remote_save(remote, TROUBLE, slice_of_text(failure.text)) != ST_OK)
        unlink(PATH("%s/" TROUBLE, remote->folder));
    return failure_restore(&failure);
}

/* The longer a job computes, the rarer its commits, which keeps shards from being tiny. A build publishes
 * its own rows when it ends. */
static status_t linger(const struct publishing *publishing) {
    const struct link *link = publishing->link;
    uint64_t tried_ms = clock_ms();
    uint64_t good_ms = tried_ms;
    for (uint64_t gap_ms = 0, found_ms = tried_ms; clock_ms() - found_ms < LINGER_MS;) {
        clock_sleep_ms(POLL_MS);
        if (!has_results(link))
            continue;
        found_ms = clock_ms();
        if (found_ms - tried_ms < (is_building(link) ? BUILDING_GAP_MS : gap_ms))
            continue;
        status_t status = publish_once(publishing);
        found_ms = tried_ms = clock_ms();
        if (status != ST_OK && (status != ST_UNAVAILABLE || tried_ms - good_ms > GIVE_UP_MS))
            return status;
        good_ms = status == ST_OK ? tried_ms : good_ms;
        gap_ms = status == ST_OK ? smaller(2 * gap_ms + POLL_MS, LONGEST_GAP_MS) : RETRY_MS;
    }
    return ST_OK;
}

status_t sharing_publish_results(pc_dataset *dataset, bool lingers, status_t (*publish)(void *context),
                                 void *context) {
    struct publishing publishing = {NULL, publish, context};
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(link_of(dataset, EFFORT_PERSIST, &publishing.link));
    publishing.link->publisher_seen_ms = UINT64_MAX;
    status_t status = lingers ? ST_OK : publish_once(&publishing);
    /* A worker that saw the lock just before it was let go has started no other publisher. */
    for (; lingers && status == ST_OK; lingers = has_results(publishing.link)) {
        int lock;
        struct patience brief = {.limit_ms = POLL_MS};
        if (lock_take(PATH(PUBLISHER_LOCK, publishing.link->remote.folder), LOCK_EX, &brief, true, &lock) !=
            ST_OK)
            break;
        status = linger(&publishing);
        lock_release(lock);
    }
    return status == ST_MISS ? ST_OK : status;
}
