/* A program that runs a build inside itself, as Python's cache.build does. It brings the rows and starts the
 * workers, which speak as those of --python do.
 *
 * Its rows come in rounds, each of which is stored before the next is planned. So it has to keep the data of
 * only two rounds, however large the corpus is. */
#pragma once

#include "phonocache.h"
#include "worker.h"

/* With a remote, the first so many rows of all shards are *witnesses*. Another node's records of those show
 * whether its libraries give the same values. */
enum { WITNESSES = 64 };

struct hosted_row {
    struct slice key, text;
    struct slice request; /* as in python_worker.h */
    pc_source source;
    struct slice files; /* as plan_load_files() gives them */
    double length;
    struct slice problem; /* empty, or why the row is bad */
    bool is_witness;      /* and so no row of the build */
};

struct round {
    const json_t *hello; /* the first worker's */
    /* A row whose key row_shard() gives another index needs only its key and its text. */
    uint64_t shard_index, shard_count;
    status_t (*add)(struct round *round, const struct hosted_row *row);
    bool is_last; /* for the host to set */
};

struct build_host {
    /* `threads` is its share of the CPUs. */
    status_t (*start_worker)(void *context, size_t threads, struct worker *worker);
    status_t (*read_round)(void *context, struct round *round);
    /* Spends a few milliseconds on the next round. False if there is nothing left to do for it. */
    bool (*read_ahead)(void *context);
    /* Rows count from 1. `raised` is that field of the worker's reply, or "". */
    void (*reject)(void *context, size_t row, struct slice key, const char *cause, const char *raised);
    /* `total` is 0 until the last round has been read. */
    void (*advance)(void *context, size_t settled, size_t computed, size_t total);
    void *context;
};
