#include "background.h"

#include <sys/file.h>
#include <unistd.h>

#include "attach.h"
#include "daemon_calls.h"
#include "detached.h"
#include "file_lock.h"
#include "names.h"
#include "text.h"
#include "upgrade.h"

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

static void warn(struct tracker *tracker, const char *cause) {
    if (!tracker->cache->remote_client->warned && !atomic_exchange(&tracker->warned_publisher, true))
        cache_log(tracker->cache, "dataset %s: what is computed here is not published for now: %s",
                  QUOTE_TEXT(tracker->remote.identity.name), cause);
}

/* Tells of what the publisher has met with. True if that was a moment ago. */
static bool has_trouble(struct tracker *tracker) {
    struct path path = path_format("%s/" TROUBLE, tracker->remote.folder);
    struct stat found;
    SCOPED_BUFFER cause = {0};
    bool is_recent = stat(path.text, &found) == 0 && found.st_mtime + TROUBLE_SECONDS > time(NULL);
    if (is_recent && file_read(path.text, FAILURE_TEXT_SIZE, &cause) == ST_OK)
        warn(tracker, buffer_text(&cause));
    return is_recent;
}

static status_t start_publisher(const struct tracker *tracker) {
    pc_cache *cache = tracker->cache;
    const char *daemon = cache->endpoint.daemon_program;
    struct path program =
        daemon ? path_format("%s/phonocache", path_parent(daemon).text) : program_find("phonocache");
    struct formatted address =
        text_format("%s@%s", tracker->remote.identity.name, tracker->remote.identity.fingerprint);
    /* By its socket, so that it never starts a daemon that was stopped. */
    char *arguments[] = {
        program.text,   "--socket", cache->endpoint.socket, "--remote", cache->remote_client->url, "push",
        "--background", "--",       address.text,           NULL};
    struct patience patience = cache_patience(cache, EFFORT_OPTIONAL);
    patience.interrupted = NULL;
    return detached_start(arguments, tracker->remote.store.environment, &patience);
}

void background_wake(struct tracker *tracker) {
    uint64_t now = clock_coarse_ms();
    int lock;
    if (tracker->publisher_seen_ms > now - smaller(now, SEEN_MS))
        return;
    tracker->publisher_seen_ms = now;
    if (has_trouble(tracker) ||
        lock_take(PATH(PUBLISHER_LOCK, tracker->remote.folder), LOCK_SH, NULL, false, &lock) != ST_OK)
        return;
    lock_release(lock);
    if (start_publisher(tracker) != ST_OK)
        warn(tracker, failure_text());
}

status_t sharing_begin_build(pc_dataset *dataset) {
    struct patience patience = cache_patience(dataset->cache, EFFORT_PERSIST);
    dataset->removes_everywhere = true;
    return !dataset->tracker || dataset->building_lock >= 0
               ? ST_OK
               : lock_take(PATH(BUILDING_LOCK, dataset->tracker->remote.folder), LOCK_SH, &patience, false,
                           &dataset->building_lock);
}

/* ---- The publisher's side ---- */

struct publishing {
    struct tracker *tracker;
    status_t (*publish)(void *context);
    void *context;
};

static bool has_results(const struct tracker *tracker) {
    json_auto_t *entry = NULL;
    return variant_local_entry(tracker->cache, &tracker->remote.identity, &entry) == ST_OK &&
           field_number(entry, "unpublished_results");
}

static bool is_building(const struct tracker *tracker) {
    int lock;
    status_t status = lock_take(PATH(BUILDING_LOCK, tracker->remote.folder), LOCK_EX, NULL, false, &lock);
    lock_release(lock);
    return status == ST_BUSY;
}

static status_t publish_once(const struct publishing *publishing) {
    const struct remote *remote = &publishing->tracker->remote;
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
    const struct tracker *tracker = publishing->tracker;
    uint64_t tried_ms = clock_ms();
    uint64_t good_ms = tried_ms;
    for (uint64_t gap_ms = 0, found_ms = tried_ms; clock_ms() - found_ms < LINGER_MS;) {
        clock_sleep_ms(POLL_MS);
        if (!has_results(tracker))
            continue;
        found_ms = clock_ms();
        if (found_ms - tried_ms < (is_building(tracker) ? BUILDING_GAP_MS : gap_ms))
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
    TRY(tracker_of(dataset, EFFORT_PERSIST, &publishing.tracker));
    publishing.tracker->publisher_seen_ms = UINT64_MAX;
    status_t status = lingers ? ST_OK : publish_once(&publishing);
    /* A worker that saw the lock just before it was let go has started no other publisher. */
    for (; lingers && status == ST_OK; lingers = has_results(publishing.tracker)) {
        int lock;
        struct patience brief = {.limit_ms = POLL_MS};
        if (lock_take(PATH(PUBLISHER_LOCK, publishing.tracker->remote.folder), LOCK_EX, &brief, true,
                      &lock) != ST_OK)
            break;
        status = linger(&publishing);
        lock_release(lock);
    }
    return status == ST_MISS ? ST_OK : status;
}

status_t sharing_list_queued(pc_cache *cache, json_t **variants) {
    struct remote any;
    TRY(remote_client_reach(cache, EFFORT_PERSIST, &any));
    *variants = names_recall(&any, "");
    for (size_t i = json_array_size(*variants); i-- > 0;) {
        struct path folder;
        struct remote remote = remote_of_listed(any, json_array_get(*variants, i), &folder);
        json_auto_t *entry = NULL;
        TRY(variant_local_entry(cache, &remote.identity, &entry));
        uint64_t puts = field_number(entry, "unpublished_puts");
        if (puts && !field_number(entry, "release"))
            cache_log(cache, "dataset %s has %ju put%s that only a push with its name publishes",
                      QUOTE_TEXT(remote.identity.name), (uintmax_t)puts, plural(puts));
        if (!field_number(entry, "unpublished_results") && !upgrade_has_results(folder.text))
            json_array_remove(*variants, i);
    }
    return *variants ? ST_OK : fail_memory();
}
