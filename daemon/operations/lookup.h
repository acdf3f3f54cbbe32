/* Reads a request's keys from its generation: checks each record, and builds the reply. */
#pragma once

#include "hint_layout.h"
#include "record.h"
#include "request.h"

struct lookup_item {
    uint64_t key_hash;
    struct hint hint;
    struct lease *pending; /* a result that is newer than the disk */
    struct lease *probe;   /* the request's own; it ends with the request unless it has been granted */
    struct slice copy;     /* in the hint table, and so only for the loop */
    bool busy;             /* not to be read */
};

struct lookup {
    size_t count;
    size_t answered; /* the first keys; a reply ends once it is large */
    uint64_t transaction;
    bool needs_disk;
    bool wants_table;
    int data_fd; /* for that */
    uint8_t *outcomes;
    struct lookup_item items[];
};

/* Makes the request's state a lookup of its keys. */
MUST_CHECK status_t lookup_prepare(struct request *request);

struct lease_subject lookup_subject(const struct request *request, size_t index);

/* Whether the request takes this record for its key number `index`, or finds it stale. */
bool lookup_accepts(const struct request *request, size_t index, const struct record *record);

/* Reads the keys, and goes on as request_offload() does. */
status_t lookup_start(struct request *request, status_t (*then)(struct request *request, status_t status));

/* Mends the hints, counts the outcomes and sends them. */
status_t lookup_reply(struct request *request);
