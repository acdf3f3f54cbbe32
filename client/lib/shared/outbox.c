#include "outbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "detached.h"
#include "locks.h"
#include "text.h"

#define QUEUED "%s/outbox"
#define TAKEN "%s/outbox.taken"
#define PUBLISHER_LOCK "%s/publisher.lock"
#define TROUBLE "trouble"
#define MAX_QUEUE (64 * MIB)

enum {
    SEEN_MS = 1000,   /* a publisher that was there so recently still is */
    LINGER_MS = 3000, /* after its last key */
    QUIET_MS = 500,
    LONGEST_GAP_MS = 30000,
    RETRY_MS = 5000,
    GIVE_UP_MS = 600000,
    TROUBLE_SECONDS = 60,
};

static uint64_t size_of(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 ? (uint64_t)found.st_size : 0;
}

bool outbox_has_keys(const char *folder) {
    return size_of(PATH(QUEUED, folder)) || size_of(PATH(TAKEN, folder));
}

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

static void ensure_publisher(struct link *link) {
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

void outbox_resume(struct link *link) {
    if (outbox_has_keys(link->remote.folder))
        ensure_publisher(link);
}

/* Each key ends with a byte that UTF-8 never has, and starts with one in case the last write was cut short.
 */
void outbox_add(struct link *link, struct slice records) {
    struct buffer keys = {0};
    for (struct record record; record_locate(records, &record);
         records = slice_after(records, record_size(&record))) {
        buffer_append_text(&keys, "\xff");
        buffer_append(&keys, record.key.data, record.key.size);
    }
    buffer_append_text(&keys, "\xff");
    int fd;
    struct patience patience = {.limit_ms = SEEN_MS};
    if (lock_take(PATH(QUEUED, link->remote.folder), LOCK_SH, &patience, true, &fd) != ST_OK)
        warn(link, failure_text());
    else if ((uint64_t)lseek(fd, 0, SEEK_END) > MAX_QUEUE)
        warn(link, "the queue is full; `phonocache push NAME` publishes all");
    else if (keys.failed || fcntl(fd, F_SETFL, O_APPEND) != 0 || !file_write_all(fd, buffer_slice(&keys)))
        warn(link, "the queue cannot be written; `phonocache push NAME` publishes all");
    lock_release(fd);
    buffer_fini(&keys);
    ensure_publisher(link);
}

/* ---- The publisher's side ---- */

struct drain {
    struct remote remote;
    status_t (*publish)(void *context, const pc_key_list *keys);
    void *context;
};

static status_t read_keys(const char *path, pc_key_list *keys) {
    struct buffer text = {0};
    status_t status = file_read(path, 2 * MAX_QUEUE, &text);
    for (size_t at = 0, start = 0; at < text.size && status == ST_OK; at++) {
        if (text.data[at] != 0xff)
            continue;
        if (at > start && pc_key_list_add(keys, (pc_bytes){text.data + start, at - start}) == ST_NO_MEMORY)
            status = ST_NO_MEMORY;
        start = at + 1;
    }
    buffer_fini(&text);
    return status;
}

/* What an earlier attempt has taken comes first. */
static status_t publish_taken(const struct drain *drain) {
    struct path queued = path_format(QUEUED, drain->remote.folder);
    struct path taken = path_format(TAKEN, drain->remote.folder);
    int lock;
    if (!size_of(taken.text)) {
        TRY(lock_take(queued.text, LOCK_EX, &drain->remote.store.patience, false, &lock));
        status_t status = rename(queued.text, taken.text) == 0 ? ST_OK : fail_errno("cannot take the queue");
        lock_release(lock);
        TRY(status);
    }
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    status_t status = read_keys(taken.text, keys);
    if (status == ST_OK)
        status = drain->publish(drain->context, keys);
    pc_key_list_free(keys);
    if (status == ST_OK)
        unlink(taken.text);
    return status;
}

static status_t drain_once(const struct drain *drain) {
    int lock;
    TRY(lock_take(PATH("%s/drain.lock", drain->remote.folder), LOCK_EX, &drain->remote.store.patience, false,
                  &lock));
    status_t status = ST_OK;
    for (int round = 0; round < 2 && status == ST_OK && outbox_has_keys(drain->remote.folder); round++)
        status = publish_taken(drain);
    lock_release(lock);
    struct failure failure;
    failure_save(&failure, status);
    if (status == ST_OK || remote_save(&drain->remote, TROUBLE, slice_of_text(failure.text)) != ST_OK)
        unlink(PATH("%s/" TROUBLE, drain->remote.folder));
    return failure_restore(&failure);
}

/* False if no key has come. The longer a job computes, the rarer its commits, which keeps shards from being
 * tiny. */
static bool await_keys(const char *folder, uint64_t gap_ms) {
    uint64_t began_ms = clock_ms();
    uint64_t grown_ms = began_ms;
    for (uint64_t size = 0;; clock_sleep_ms(100)) {
        uint64_t now = clock_ms();
        uint64_t now_size = size_of(PATH(QUEUED, folder)) + size_of(PATH(TAKEN, folder));
        grown_ms = now_size == size ? grown_ms : now;
        size = now_size;
        if (!size && now - grown_ms >= LINGER_MS)
            return false;
        if (size && now - began_ms >= (now - grown_ms >= QUIET_MS ? gap_ms : gap_ms + 2 * QUIET_MS))
            return true;
    }
}

static status_t linger(pc_cache *cache, const struct drain *drain) {
    uint64_t good_ms = clock_ms();
    for (uint64_t gap_ms = 0; await_keys(drain->remote.folder, gap_ms);) {
        status_t status = drain_once(drain);
        if (status != ST_OK &&
            (status != ST_UNAVAILABLE || clock_ms() - good_ms > GIVE_UP_MS || pc_cache_ping(cache) != ST_OK))
            return status;
        good_ms = status == ST_OK ? clock_ms() : good_ms;
        gap_ms = status == ST_OK ? smaller(2 * gap_ms + QUIET_MS, LONGEST_GAP_MS) : RETRY_MS;
    }
    return ST_OK;
}

status_t sharing_drain(pc_dataset *dataset, bool lingers,
                       status_t (*publish)(void *context, const pc_key_list *keys), void *context) {
    struct link *link;
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(link_of(dataset, EFFORT_PERSIST, &link));
    link->publisher_seen_ms = UINT64_MAX;
    struct drain drain = {link_remote(link, EFFORT_PERSIST), publish, context};
    if (!lingers)
        return drain_once(&drain);
    /* A worker that saw the lock just before it was let go has started no other publisher. */
    status_t status = ST_OK;
    for (int lock; status == ST_OK && outbox_has_keys(drain.remote.folder); lock_release(lock)) {
        struct patience brief = {.limit_ms = QUIET_MS};
        if (lock_take(PATH(PUBLISHER_LOCK, drain.remote.folder), LOCK_EX, &brief, true, &lock) != ST_OK)
            return ST_OK;
        status = linger(dataset->cache, &drain);
    }
    return status;
}
