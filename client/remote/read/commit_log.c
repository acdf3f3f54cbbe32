#include "commit_log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
#include "parallel.h"
#include "text.h"

#define NEWEST_FILE "newest"

/* Names count down, so that most listings start with the newest. */
static struct formatted name_of(const struct remote *remote, uint64_t number) {
    return text_format(FOLDER_LOG "/%s/%016" PRIx64, remote->id, ~number);
}

uint64_t log_number_of(const struct listed *listed) {
    return ~(uint64_t)strtoull(listed->name, NULL, 16);
}

static status_t parse(const struct remote *remote, struct slice text, struct remote_snapshot **snapshot) {
    struct commit commit = {0};
    TRY(commit_parse(text, remote->identity.seed, &commit));
    if (!(*snapshot = snapshot_new())) {
        json_decref(commit.evidence);
        return fail_memory();
    }
    (*snapshot)->commit = commit;
    return ST_OK;
}

static status_t read_numbered(const struct remote *remote, uint64_t number,
                              struct remote_snapshot **snapshot) {
    SCOPED_BUFFER text = {0};
    SCOPED_SNAPSHOT *found = NULL;
    TRY(store_read(&remote->store, name_of(remote, number).text, 0, 0, &text));
    TRY(parse(remote, buffer_slice(&text), &found));
    if (found->commit.number != number)
        return fail(ST_CORRUPT, "it has another number");
    *snapshot = snapshot_retain(found);
    return ST_OK;
}

status_t log_read(const struct remote *remote, uint64_t number, struct remote_snapshot **snapshot) {
    *snapshot = NULL;
    if (number == 0)
        return (*snapshot = snapshot_new()) ? ST_OK : fail_memory();
    status_t status = read_numbered(remote, number, snapshot);
    if (status == ST_CORRUPT || status == ST_UNSUPPORTED)
        return fail(status, "its commit %s: %s", name_of(remote, number).text, failure_text());
    return status == ST_MISS ? ST_CORRUPT : status;
}

static status_t exists(const struct remote *remote, uint64_t number, bool *is_there) {
    SCOPED_BUFFER text = {0};
    status_t status = store_read(&remote->store, name_of(remote, number).text, 0, 1, &text);
    *is_there = status != ST_MISS;
    return status == ST_MISS || status == ST_CORRUPT ? ST_OK : status;
}

struct neighbours {
    const struct remote *remote;
    uint64_t number;
    bool is_there[2];
};

static status_t ask_for_neighbour(void *context, size_t index) {
    struct neighbours *neighbours = context;
    return exists(neighbours->remote, neighbours->number + index, &neighbours->is_there[index]);
}

/* 0 if there is none. */
static status_t any_listed_number(const struct remote *remote, uint64_t *number) {
    SCOPED_BUFFER listing = {0};
    TRY(store_list(&remote->store, FORMAT(FOLDER_LOG "/%s", remote->id), "", true, &listing));
    *number = listing.size ? log_number_of((const struct listed *)listing.data) : 0;
    return ST_OK;
}

/* The numbers have no gap, so it needs no listing in order. The steps double, and then halve. If nothing is
 * new, it takes one round trip. */
status_t log_newest_number(const struct remote *remote, uint64_t *number) {
    struct neighbours known = {remote, .number = remote->counts ? remote->counts->newest : 0};
    TRY(parallel_run((struct parallel){known.number ? 2 : 0, 2, ask_for_neighbour, .context = &known},
                     &remote->store.patience));
    *number = known.number + known.is_there[1];
    if (known.is_there[0] && !known.is_there[1])
        return ST_OK;
    TRY(known.is_there[0] ? ST_OK : any_listed_number(remote, number));
    bool grows = true;
    for (uint64_t step = *number > 0; step; step = grows ? 2 * step : step / 2) {
        bool is_there;
        TRY(exists(remote, *number + step, &is_there));
        *number += is_there ? step : 0;
        grows &= is_there;
    }
    if (remote->counts)
        remote->counts->newest = *number;
    return ST_OK;
}

status_t log_read_newest(const struct remote *remote, struct remote_snapshot *known,
                         struct remote_snapshot **snapshot) {
    uint64_t number;
    *snapshot = NULL;
    TRY(log_newest_number(remote, &number));
    if (!known || known->commit.number != number)
        return log_read(remote, number, snapshot);
    *snapshot = snapshot_retain(known);
    return ST_OK;
}

/* The commit before a version's first is the last of the version before. */
status_t log_go_back(const struct remote *remote, uint64_t version, struct remote_snapshot **snapshot) {
    while ((*snapshot)->commit.version != version && (*snapshot)->commit.first > 1) {
        struct remote_snapshot *earlier;
        TRY(log_read(remote, (*snapshot)->commit.first - 1, &earlier));
        snapshot_release(*snapshot);
        *snapshot = earlier;
    }
    return ST_OK;
}

status_t log_visit_changes(const struct remote *remote, const struct commit *newest, uint64_t after,
                           status_t (*visit)(void *context, const struct commit *commit), void *context) {
    for (uint64_t number = newest->changed; number > after && number > newest->first;) {
        SCOPED_SNAPSHOT *snapshot = NULL;
        TRY(log_read(remote, number, &snapshot));
        bool has_changed = snapshot->commit.changed == number;
        if (has_changed)
            TRY(visit(context, &snapshot->commit));
        number = has_changed ? number - 1 : snapshot->commit.changed;
    }
    return ST_OK;
}

status_t log_recall(const struct remote *remote, struct remote_snapshot **snapshot) {
    SCOPED_BUFFER text = {0};
    bool is_read = file_read(PATH("%s/" NEWEST_FILE, remote->folder), 64 * MIB, &text) == ST_OK &&
                   parse(remote, buffer_slice(&text), snapshot) == ST_OK;
    return is_read ? ST_OK : ST_MISS;
}

void log_forget(const char *folder) {
    unlink(PATH("%s/" NEWEST_FILE, folder));
}

void log_remember(const struct remote *remote, const struct remote_snapshot *snapshot) {
    SCOPED_BUFFER text = {0};
    bool is_saved = snapshot->commit.number &&
                    commit_format(&snapshot->commit, remote->identity.seed, &text) == ST_OK &&
                    remote_save(remote, NEWEST_FILE, buffer_slice(&text)) == ST_OK;
    if (!is_saved)
        log_forget(remote->folder);
}

struct commit log_next(const struct commit *base, bool replaces) {
    struct commit next = replaces ? (struct commit){0} : *base;
    next.number = base->number + 1;
    next.writer = object_new_tag();
    next.outdated = (struct object){0};
    if (!next.version) {
        next.version = next.writer;
        next.first = next.number;
        next.started = clock_wall_micros();
    }
    return next;
}

status_t log_append(const struct remote *remote, const struct commit *commit, unsigned attempt) {
    SCOPED_BUFFER text = {0};
    uint64_t began_ms = clock_ms();
    TRY(commit_format(commit, remote->identity.seed, &text));
    status_t status =
        store_write(&remote->store, name_of(remote, commit->number).text, buffer_slice(&text), true);
    if (status != ST_BUSY)
        return status;
    uint64_t took_ms = clock_ms() - began_ms;
    SCOPED_SNAPSHOT *taken = NULL;
    TRY(log_read(remote, commit->number, &taken));
    if (taken->commit.writer == commit->writer)
        return ST_OK;
    clock_sleep_ms(object_new_tag() / 2 % smaller((took_ms + 5) << smaller(attempt, 5), 2000));
    TRY(patience_check(&remote->store.patience));
    return fail(ST_BUSY, "another writer was first");
}

status_t log_begin_writing(const struct remote *remote) {
    SCOPED_BUFFER description = {0};
    struct formatted name = text_format(FOLDER_NAMES "/%s", remote->id);
    status_t status = remote_describe(remote, &description);
    for (int attempt = 0; attempt < 2 && status == ST_OK; attempt++)
        status = store_write(&remote->store, name.text, buffer_slice(&description), true);
    if (status == ST_OK)
        return fail(ST_UNSUPPORTED,
                    "it ignores If-None-Match, so two writers could lose each other's records; it "
                    "can only be read");
    return status == ST_BUSY ? ST_OK : status;
}
