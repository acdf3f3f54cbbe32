/* One generation's LMDB environment. It opens on first use.
 * Any thread may read it; one thread at a time may commit. Everything here may wait for the disk.
 * ST_CORRUPT means that the files are damaged, and after it nothing more is written to them. */
#pragma once

#include "data_directory.h"
#include "operations.h"

struct environment;

/* Creates an empty environment in a new directory, and syncs it. `name` is its path from among the variants.
 */
MUST_CHECK status_t environment_create(struct data_directory *home, const char *name);

struct environment *environment_new(struct data_directory *home, const char *name);
void environment_free(struct environment *environment);

/* Waits for readers, and gives back the descriptors and the map until the next use. */
void environment_close(struct environment *environment);
bool environment_is_open(const struct environment *environment);

/* LMDB keeps the memory of its largest commit until it is closed. This closes an environment that has been
 * written to, unless someone is using it. True if it did. */
bool environment_free_memory(struct environment *environment);

/* Waits for readers and closes the files, ahead of their removal. Later use gives ST_NO_DATASET. */
void environment_end(struct environment *environment);

/* For the thread that commits. ST_UNAVAILABLE, which displaces the data directory, if the data file is not
 * the one that was last seen here. */
MUST_CHECK status_t environment_check(struct environment *environment);
/* The same if another program has touched the data file at all. A file that is being copied over looks
 * damaged, so damage counts only in one that passes this. */
MUST_CHECK status_t environment_check_untouched(struct environment *environment);

/* Opens a read-only descriptor of the data file, for clients' direct reads. */
MUST_CHECK status_t environment_share(const struct environment *environment, int *fd);

/* See marks.h. */
struct mark_counts {
    bool are_kept;
    uint64_t of[MARK_KINDS];
};

struct totals {
    uint64_t transaction; /* grows with every commit that changes something */
    uint64_t records;
    uint64_t changes;    /* keys that were ever overwritten or deleted */
    uint64_t bytes;      /* in pages that hold records or marks */
    uint64_t file_bytes; /* free pages included */
    struct mark_counts marks;
    /* Only a commit and the first look set these two. */
    uint64_t compact_bytes; /* about what `bytes` would be in a fresh copy, whose pages are full */
    uint64_t saved_bytes;   /* how much larger the coded records would be as plain ones */
};

/* ST_CORRUPT if the files show damage; the totals are then the last known. */
MUST_CHECK status_t environment_examine(struct environment *environment, struct totals *totals);

enum edit_kind {
    EDIT_WRITE,
    EDIT_RECODE,  /* another form of the record with the head checksum `replaced`; dropped if that has gone */
    EDIT_OUTDATE, /* deletes a record unless it has that checksum, or is an unpublished put */
    EDIT_UNMARK,  /* takes away the mark `replaced` */
    EDIT_MARK,    /* sets a mark alone, under a key as LMDB has it */
};

struct edit {
    enum edit_kind kind;
    struct slice key;
    struct slice record; /* empty to delete the key */
    uint64_t replaced;
    uint64_t mark; /* of the new record, or of the put that was spared */
    bool unless_present;
    /* Set by the commit. */
    bool had_record; /* or the mark that was to go */
    bool was_spared;
};

struct edit_list {
    struct edit *edits;
    size_t count;
    struct edit_list *next;
    bool keeps_marks;  /* from now on, if none were kept */
    uint64_t old_mark; /* which the earlier records then get */
    bool marks_all;    /* those without a mark get it even if marks were kept */
};

/* Applies the lists in order, in one synced transaction. The map grows as needed. A data
 * file that has a second name, as after `cp -al`, is left alone, and the result is ST_BUSY. */
MUST_CHECK status_t environment_commit(struct environment *environment, struct edit_list *lists,
                                       struct totals *totals);
