/* Fetches the shards of a loader's next keys, and keeps them while it reads. */
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "file_lock.h"
#include "mirror.h"
#include "parallel.h"
#include "tracker.h"

enum { LOOKUPS_AT_ONCE = 1024, MAX_HELD = 256 };

struct held {
    struct shard_object shard;
    uint64_t wanted_bytes;
    int fd;
};

struct hold {
    struct tracker *tracker;
    struct remote remote;
    const pc_key_list *keys;
    pid_t process;
    pthread_t thread;
    bool has_thread;
    _Atomic bool stops, is_done;
    size_t count;
    struct held held[MAX_HELD];
};

static void want(struct hold *hold, const struct found *found) {
    size_t i = hold->count;
    while (i && hold->held[i - 1].shard.object.tag != found->shard.object.tag)
        i--;
    if (!i && hold->count < MAX_HELD) {
        /* At once, so that none of this hold's other shards takes its place. */
        int fd = mirror_open(&hold->remote, found->shard.object, FETCHED_SHARD);
        if (fd >= 0)
            flock(fd, LOCK_SH | LOCK_NB);
        hold->held[hold->count] = (struct held){found->shard, .fd = fd};
        i = ++hold->count;
    }
    if (i)
        hold->held[i - 1].wanted_bytes += found->at.size;
}

static status_t find_shards(struct hold *hold, pc_dataset *local, struct remote_snapshot *snapshot) {
    pc_query queries[LOOKUPS_AT_ONCE];
    bool is_local[LOOKUPS_AT_ONCE] = {0};
    struct found found[LOOKUPS_AT_ONCE];
    uint64_t local_count;
    TRY(pc_dataset_count(local, &local_count));
    for (size_t done = 0, count; (count = key_list_queries(hold->keys, done, LOOKUPS_AT_ONCE, queries));
         done += count) {
        TRY(patience_check(&hold->remote.store.patience));
        TRY(local_count ? pc_contains(local, queries, count, is_local) : ST_OK);
        if (!memchr(is_local, false, count))
            continue;
        TRY(tracker_find(hold->tracker, &hold->remote, snapshot, queries, count, found, NULL));
        for (size_t i = 0; i < count; i++)
            if (!is_local[i] && found[i].at.size)
                want(hold, &found[i]);
    }
    return ST_OK;
}

/* A shard of which little is wanted may have free room, but no other's. */
static status_t fetch_one(void *context, size_t index) {
    struct hold *hold = context;
    struct held *held = &hold->held[index];
    enum eviction reach = 8 * held->wanted_bytes >= held->shard.footer_at ? EVICT_UNHELD : EVICT_IDLE;
    status_t status =
        held->fd < 0 ? mirror_fetch(&hold->remote, held->shard.object, reach, &held->fd) : ST_OK;
    if (held->fd >= 0)
        flock(held->fd, LOCK_SH | LOCK_NB);
    return status == ST_UNAVAILABLE || status == ST_INTERRUPTED ? status : ST_OK;
}

static status_t fetch_shards(struct hold *hold) {
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(hold->tracker);
    SCOPED_DATASET *local = NULL;
    if (!snapshot_has_records(snapshot))
        return ST_OK;
    TRY(tracker_local_handle(hold->tracker, NULL, &local));
    TRY(find_shards(hold, local, snapshot));
    return parallel_run((struct parallel){hold->count, PARALLEL_REQUESTS, fetch_one, .context = hold},
                        &hold->remote.store.patience);
}

static void *run(void *context) {
    struct hold *hold = context;
    patience_bind_thread(&hold->stops);
    fetch_shards(hold); /* if it fails, the reads say what is wrong */
    hold->is_done = true;
    return NULL;
}

status_t hold_new(pc_dataset *dataset, const pc_key_list *keys, struct hold **hold) {
    struct hold *made = *hold = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->process = process_id();
    if ((made->tracker = dataset->tracker)) {
        made->remote = tracker_remote(made->tracker, EFFORT_OPTIONAL);
        made->keys = keys;
        made->has_thread = thread_start(&made->thread, run, made) == 0;
    }
    return ST_OK;
}

status_t hold_wait(struct hold *hold) {
    for (unsigned waited = 1; hold->has_thread && !hold->is_done && hold->process == process_id(); waited++) {
        clock_sleep_ms(1);
        TRY(waited % 64 ? ST_OK : patience_check(&hold->remote.store.patience));
    }
    return ST_OK;
}

void hold_free(struct hold *hold) {
    if (hold && hold->has_thread && hold->process == process_id()) {
        hold->stops = true;
        pthread_join(hold->thread, NULL);
        for (size_t i = 0; i < hold->count; i++)
            lock_release(hold->held[i].fd);
    }
    free(hold);
}
