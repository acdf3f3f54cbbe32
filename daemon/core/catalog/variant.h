/* Variants and their generations. Both are counted references, since jobs and queued writes outlive a flush.
 */
#pragma once

#include <sys/queue.h>

#include "environment.h"
#include "key_filter.h"
#include "state.h"
#include "variant_files.h"

/* This table feeds `status` and the metadata on disk. */
#define COUNTERS(X) \
    X(hits) \
    X(direct_hits) \
    X(socket_hits) \
    X(misses) \
    X(stale) \
    X(corrupt) \
    X(lease_waits) \
    X(computed) \
    X(compute_micros) \
    X(writes) \
    X(deletes)

struct counters {
#define X(name) uint64_t name;
    COUNTERS(X)
#undef X
};

/* One LMDB environment of a variant's records. */
struct generation {
    struct variant *variant;
    size_t references;
    uint64_t id;
    struct environment *environment;
    struct totals totals;
    struct key_filter keys; /* complete only if this daemon has seen the generation empty */
    struct hints *hints;    /* NULL until a client asks for direct reads */
    uint64_t fill_due_ms;   /* 0 while the hints are up to date */
    struct buffer unhinted; /* the keys that were written since the last fill, each behind its size */
    size_t unhinted_count;
    bool needs_scan; /* they are too many to list */
    bool filling;
    bool has_warned; /* that it can have no table */
    size_t queued_changes;
    LIST_HEAD(, change) direct_writes; /* puts and deletes on their way, as against leases' results */
    size_t lease_count;
    size_t unsynced_count;    /* of those, the filled ones */
    struct failure last_fill; /* how the last commit of a lease's result went */
    uint64_t committed_ms;
    bool damaged;
    _Atomic bool retired;
};

/* Starts with one reference, or is NULL without memory. An `id` of 0 picks a new one. */
struct generation *generation_new(struct variant *variant, uint64_t id);
struct generation *generation_retain(struct generation *generation);
void generation_release(struct generation *generation);

void generation_drop_hints(struct generation *generation);

/* For the write lane, once no metadata names it. */
MUST_CHECK status_t generation_remove_files(const struct generation *generation);

/* Accepts NULL. */
static inline bool generation_holds_files(const struct generation *generation) {
    return generation && (generation->hints || environment_is_open(generation->environment));
}

/* Whether anything but its variant refers to one that is in service. */
static inline bool generation_is_in_use(const struct generation *generation) {
    return generation->references > 1;
}

enum copy_purpose {
    COPY_TO_TIDY, /* the only kind that is given up for a write */
    COPY_TO_MAKE_ROOM,
    COPY_TO_UNLINK,
    COPY_TO_SALVAGE,
};

/* One name under one config. */
struct variant {
    TAILQ_ENTRY(variant) link;
    struct core *core;
    size_t references;
    size_t pins; /* see catalog_pin() */
    struct identity identity;
    char *config;
    struct variant_files files; /* for the write lane */
    uid_t owner;
    bool shared;
    uint64_t saved_transaction; /* that of its metadata at the start */
    uint64_t first_generation;  /* tells it from an earlier one that was flushed */
    uint64_t revision; /* changes whenever a record is replaced or deleted, but not when one is added */
    struct generation *current; /* NULL once it has left the catalog */

    struct generation *draft;     /* what a rebuild is filling, or was when it was interrupted */
    char *draft_resume;           /* set with it */
    const struct peer *rebuilder; /* NULL unless that client is still connected */
    bool is_hidden;               /* it has had nothing but evidence, or a rebuild that has yet to succeed */

    char *note; /* JSON from `build`: its recipe, and how far it came */
    uid_t note_author;
    char *evidence;   /* JSON from clients, about what its records were computed with; or NULL */
    unsigned release; /* 1 or 2 if 0.1.0 or 0.2.0 may have written its records, and otherwise 0 */

    struct base base; /* of its current generation */

    bool precious;              /* something was put in it that nobody could compute again */
    bool must_save;             /* no write is acknowledged until its metadata on disk has caught up */
    struct generation *copying; /* the one being filled; see variant_copy.h */
    _Atomic bool copy_unwanted;
    enum copy_purpose copy_purpose;
    uint64_t copy_started_ms, no_copy_before_ms, no_compaction_before_ms;
    unsigned failed_copies; /* in a row */
    bool has_said_no_room;
    struct {
        uint64_t at; /* Unix time; 0 if there has been none */
        uint64_t lost;
    } damage;

    struct counters counters;
    uint64_t last_used_micros; /* Unix time */
    bool on_disk;              /* its first commit creates the files */
    bool unsaved;              /* its metadata on disk is behind */
};

/* Starts with one reference, or is NULL without memory. `config` is canonical, and `generation` is the id of
 * its current one, or 0 for a new one. */
struct variant *variant_new(struct core *core, struct slice name, struct slice config, uint64_t generation);
void variant_release(struct variant *variant);

/* A variant that nothing was ever written to is not listed, and no name resolves to it. */
static inline bool variant_exists(const struct variant *variant) {
    return (variant->on_disk && !variant->is_hidden) || variant->current->queued_changes;
}

/* As variant_exists(), or hidden. */
static inline bool variant_is_stored(const struct variant *variant) {
    return variant->on_disk || variant->current->queued_changes;
}

/* Hidden, and without a draft. */
static inline bool variant_has_only_evidence(const struct variant *variant) {
    return variant->is_hidden && !variant->draft;
}

static inline bool variant_holds_digests(const struct variant *variant) {
    return strncmp(variant->identity.name, FILE_DIGESTS_NAME, strlen(FILE_DIGESTS_NAME)) == 0;
}

/* Remembered file digests are private to their user, and no dataset as far as people are concerned. */
static inline bool variant_is_listed(const struct variant *variant) {
    return variant_exists(variant) && !variant_holds_digests(variant);
}

/* Takes over the note. */
void variant_set_note(struct variant *variant, char *note, uid_t author);
void variant_touch(struct variant *variant);
void variant_count_computed(struct variant *variant, size_t values, uint64_t micros);

/* ST_STALE unless its records lie on this version, and have been brought up to that commit at least. */
MUST_CHECK status_t variant_check_base(const struct variant *variant, struct base expected);
uint64_t variant_unpublished(const struct variant *variant, enum mark_kind kind);
/* Has a write keep marks, if it or the variant has to do with a remote. Call it before the write makes the
 * variant precious. */
void variant_prepare_marks(const struct generation *generation, bool has_remote, struct edit_list *list);

bool variant_may_change(const struct variant *variant, uid_t uid);
/* The same, as ST_DENIED with its message. */
MUST_CHECK status_t variant_check_change(const struct variant *variant, uid_t uid);
bool variant_may_store(const struct variant *variant, uid_t uid);
