/* Reads a request's keys from its generation: checks each record, and builds the reply. */
#pragma once

#include "hint_layout.h"
#include "request.h"

struct lookup_item {
    uint64_t key_hash;
    struct hint hint;
};

struct lookup {
    size_t answered; /* the first keys; a reply ends once it is large */
    uint64_t transaction;
    bool on_disk;
    uint8_t *outcomes;
    struct lookup_item items[];
};

/* Makes the request's state a lookup of its keys. */
MUST_CHECK status_t lookup_prepare(struct request *request);

/* The work for request_offload(). */
MUST_CHECK status_t lookup_run(struct request *request);

/* Mends the hints, counts the outcomes and sends them. */
status_t lookup_reply(struct request *request);
