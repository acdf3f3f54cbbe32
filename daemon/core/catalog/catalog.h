/* The variants that the daemon knows, and how a request's name finds one. */
#pragma once

#include "variant.h"

/* Takes over the reference to a variant that has its generation. */
void catalog_insert(struct variant *variant);

/* Whether the variant has this name, and a fingerprint that starts with `prefix`. */
bool catalog_matches(const struct variant *variant, struct slice name, struct slice prefix);

/* The variant with exactly this name and fingerprint, or ST_NO_DATASET. */
MUST_CHECK status_t catalog_find(struct core *core, struct slice name, struct slice fingerprint,
                                 struct variant **variant);

/* The one existing variant that matches, or ST_NO_DATASET, or ST_AMBIGUOUS with their differences. */
MUST_CHECK status_t catalog_resolve(struct core *core, struct slice name, struct slice prefix,
                                    struct variant **variant);

/* Adds the variant that a writing request describes. Nothing reaches the disk until its first commit. */
MUST_CHECK status_t catalog_create(struct core *core, const struct message *request, uid_t owner,
                                   struct variant **variant);

/* Takes the variant out of service. The caller has ended its leases, and sees to its files. */
void catalog_remove(struct variant *variant);

/* Takes a generation out of service, and releases its variant's reference to it. The caller has ended its
 * leases. */
void catalog_retire(struct generation *generation);

/* A reference for whatever may yet write: a request, a lease, a queued change or a task. A variant that was
 * created for a write that never happened leaves the catalog with its last pin. */
struct generation *catalog_pin(struct generation *generation);
void catalog_unpin(struct generation *generation);

/* For a variant that does not exist yet: of those of its name that do, the one used last, or NULL. */
const struct variant *catalog_last_used_sibling(const struct variant *variant);
/* Says how it differs from that one. Nothing if there is none. With `offers_accept` it also says how to
 * go on with that one, if it has evidence. */
void catalog_describe_new_variant(const struct variant *variant, bool offers_accept, struct buffer *out);
