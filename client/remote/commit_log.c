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

/* Frees the text. */
static status_t parse(const struct remote *remote, status_t status, struct buffer *text,
                      struct edition **edition) {
    *edition = status == ST_OK ? edition_new() : NULL;
    if (status == ST_OK)
        status = *edition ? commit_parse(buffer_slice(text), remote->identity.seed, &(*edition)->commit)
                          : fail_memory();
    buffer_fini(text);
    if (status != ST_OK && *edition) {
        free(*edition);
        *edition = NULL;
    }
    return status;
}

status_t log_read(const struct remote *remote, uint64_t number, struct edition **edition) {
    if (number == 0)
        return (*edition = edition_new()) ? ST_OK : fail_memory();
    struct buffer text = {0};
    status_t status =
        parse(remote, store_read(&remote->store, name_of(remote, number).text, 0, 0, &text), &text, edition);
    if (status == ST_OK && (*edition)->commit.number != number) {
        edition_release(*edition);
        *edition = NULL;
        status = fail(ST_CORRUPT, "it has another number");
    }
    return status == ST_CORRUPT || status == ST_UNSUPPORTED
               ? fail(status, "its commit %s: %s", name_of(remote, number).text, failure_text())
           : status == ST_MISS ? ST_CORRUPT
                               : status;
}

static status_t exists(const struct remote *remote, uint64_t number, bool *is_there) {
    struct buffer text = {0};
    status_t status = store_read(&remote->store, name_of(remote, number).text, 0, 1, &text);
    buffer_fini(&text);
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
    struct buffer listing = {0};
    status_t status = store_list(&remote->store, FORMAT(FOLDER_LOG "/%s", remote->id), "", true, &listing);
    *number = status == ST_OK && listing.size ? log_number_of((const struct listed *)listing.data) : 0;
    buffer_fini(&listing);
    return status;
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

status_t log_read_newest(const struct remote *remote, struct edition *known, struct edition **edition) {
    uint64_t number;
    *edition = NULL;
    TRY(log_newest_number(remote, &number));
    if (!known || known->commit.number != number)
        return log_read(remote, number, edition);
    *edition = edition_retain(known);
    return ST_OK;
}

/* The commit before a version's first is the last of the version before. */
status_t log_go_back(const struct remote *remote, uint64_t version, struct edition **edition) {
    while ((*edition)->commit.version != version && (*edition)->commit.first > 1) {
        struct edition *earlier;
        TRY(log_read(remote, (*edition)->commit.first - 1, &earlier));
        edition_release(*edition);
        *edition = earlier;
    }
    return ST_OK;
}

status_t log_visit_changes(const struct remote *remote, const struct commit *newest, uint64_t after,
                           status_t (*visit)(void *context, const struct commit *commit), void *context) {
    for (uint64_t number = newest->changed; number > after && number > newest->first;) {
        struct edition *edition;
        TRY(log_read(remote, number, &edition));
        bool has_changed = edition->commit.changed == number;
        status_t status = has_changed ? visit(context, &edition->commit) : ST_OK;
        number = has_changed ? number - 1 : edition->commit.changed;
        edition_release(edition);
        TRY(status);
    }
    return ST_OK;
}

status_t log_recall(const struct remote *remote, struct edition **edition) {
    struct buffer text = {0};
    status_t status = file_read(PATH("%s/" NEWEST_FILE, remote->folder), 64 * MIB, &text);
    return parse(remote, status, &text, edition) == ST_OK ? ST_OK : ST_MISS;
}

void log_forget(const char *folder) {
    unlink(PATH("%s/" NEWEST_FILE, folder));
}

void log_remember(const struct remote *remote, const struct edition *edition) {
    struct buffer text = {0};
    bool is_saved = edition->commit.number &&
                    commit_format(&edition->commit, remote->identity.seed, &text) == ST_OK &&
                    remote_save(remote, NEWEST_FILE, buffer_slice(&text)) == ST_OK;
    if (!is_saved)
        log_forget(remote->folder);
    buffer_fini(&text);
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
    struct buffer text = {0};
    uint64_t began_ms = clock_ms();
    status_t status = commit_format(commit, remote->identity.seed, &text);
    if (status == ST_OK)
        status = store_write(&remote->store, name_of(remote, commit->number).text, buffer_slice(&text), true);
    buffer_fini(&text);
    if (status != ST_BUSY)
        return status;
    uint64_t took_ms = clock_ms() - began_ms;
    struct edition *taken;
    TRY(log_read(remote, commit->number, &taken));
    bool is_ours = taken->commit.writer == commit->writer;
    edition_release(taken);
    if (is_ours)
        return ST_OK;
    clock_sleep_ms(object_new_tag() / 2 % smaller((took_ms + 5) << smaller(attempt, 5), 2000));
    TRY(patience_check(&remote->store.patience));
    return fail(ST_BUSY, "another writer was first");
}

status_t log_begin_writing(const struct remote *remote) {
    struct buffer description = {0};
    struct formatted name = text_format(FOLDER_NAMES "/%s", remote->id);
    status_t status = remote_describe(remote, &description);
    for (int attempt = 0; attempt < 2 && status == ST_OK; attempt++)
        status = store_write(&remote->store, name.text, buffer_slice(&description), true);
    buffer_fini(&description);
    if (status == ST_OK)
        return fail(ST_UNSUPPORTED,
                    "it ignores If-None-Match, so two writers could lose each other's records; it "
                    "can only be read");
    return status == ST_BUSY ? ST_OK : status;
}
