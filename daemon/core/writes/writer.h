/* The queue of changes to the disk. It hands the write lane one job at a time, and whatever has queued up
 * for a generation meanwhile shares the next commit. Changes to one generation keep their order, and
 * nothing passes a task. */
#pragma once

#include "variant.h"

struct change {
    TAILQ_ENTRY(change) link;
    LIST_ENTRY(change) among_writes; /* for its submitter */

    /* Either edits to a generation, which the writer holds until `done` has returned, */
    struct generation *generation;
    struct edit_list edits;
    size_t bytes;
    bool unhurried; /* its client has been answered already */

    /* or a task that runs alone: `prepare` on the loop, then `task` in the write lane. Either may be NULL. */
    status_t (*prepare)(struct change *change);
    status_t (*task)(struct change *change);

    /* Called on the loop, never from writer_submit(). By then the edits' hints are retracted. */
    void (*done)(struct change *change, status_t status);
};

/* Called on the loop after each commit, before its changes' `done`. */
typedef void commit_observer(struct generation *generation, const struct edit_list *lists, status_t status);

struct writer *writer_new(struct core *core, commit_observer *after_commit);
void writer_free(struct writer *writer);
void writer_submit(struct writer *writer, struct change *change);
/* Starts the unhurried changes whose time has come. */
void writer_tick(struct writer *writer);

/* How long the job in progress has taken. */
uint64_t writer_commit_ms(const struct writer *writer);
