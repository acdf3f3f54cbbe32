/* Leases: the right to compute one key of one generation from one source, while others wait for the result.
 * A filled lease also holds that result until it is committed, and reads find it here. */
#pragma once

#include "writer.h"

/* Past this, results are acknowledged only as fast as the disk takes them. */
#define MAX_UNSYNCED_BYTES (32 * MIB)

enum lease_state {
    LEASE_PROBING, /* taken before the key is read, so that no result can slip between the miss and the grant
                    */
    LEASE_HELD,
    LEASE_OVERDUE, /* nobody waits for it any more, but its result is still welcome */
    LEASE_FILLED,
    LEASE_ENDED,
};

/* A connection's leases. */
struct lease_holder {
    LIST_HEAD(, lease) leases;
    size_t count;
    uint64_t thread;      /* the client's name for the thread that computes */
    uint64_t progress_ms; /* its last grant or result */

    struct lease *silent_lease; /* one whose holder need not wait for the reply to its FILL; or NULL */
    uint64_t silent_grant;      /* that grant's number */
    LIST_ENTRY(lease_holder) in_silent_holders;
};

struct lease {
    LIST_ENTRY(lease) in_bucket;
    LIST_ENTRY(lease) in_holder;
    size_t references;
    enum lease_state state;
    struct generation *generation;
    struct lease_holder *holder; /* NULL once filled or ended */
    uint64_t key_hash;
    struct slice key, source;

    struct change change;
    struct edit edit; /* owns its record, which never changes once set */
    uint8_t names[];  /* the bytes of `key` and `source` */
};

/* What a lease is on. */
struct lease_subject {
    struct generation *generation;
    uint64_t key_hash;
    struct slice key, source;
};

/* Starts out probing. The table holds the one reference. NULL without memory. */
struct lease *lease_new(const struct lease_subject *subject, struct lease_holder *holder);
struct lease *lease_retain(struct lease *lease);
void lease_release(struct lease *lease);

/* The lease that others have to wait for. */
struct lease *lease_find_blocking(const struct lease_subject *subject);
/* The newest result for the key that is not yet committed, from whichever source. */
struct lease *lease_find_filled(const struct lease_subject *subject);
/* Whether a hint for this key would point behind such a result. */
bool lease_hides_hint(const struct generation *generation, uint64_t key_hash);

/* Makes a held lease its holder's `silent_lease`, unless another on the key could store a record before it.
 */
void lease_allow_silence(struct lease *lease);

/* Queues the record for the disk, if the holder still has the lease. ST_MISS if it does not. */
MUST_CHECK status_t lease_fill(const struct lease_subject *subject, const struct lease_holder *holder,
                               struct slice record, bool has_remote);

/* Lets the granted leases outlast a copy of their generation. The caller holds `from`. */
void lease_move_generation(struct generation *from, struct generation *to);

/* These end leases that have no result yet, and wake their waiters. */
void lease_end(struct lease *lease);
void lease_void_key(struct generation *generation, struct slice key);
void lease_void_generation(struct generation *generation);
void lease_void_holder(struct lease_holder *holder);
