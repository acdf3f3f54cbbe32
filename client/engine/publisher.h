/* Pushes records to the remote together with their variant's evidence. */
#pragma once

#include "reporter.h"
#include "scoped_handles.h"
#include "sharing.h"
#include "text.h"

struct publisher {
    struct push push; /* for the caller to complete */
    json_t *evidence;
    struct progress progress;
};

/* The evidence that this node has stored for the variant, for the caller to release; or NULL. */
MUST_CHECK status_t publisher_own_evidence(pc_cache *cache, const pc_dataset *dataset, json_t **evidence);

/* A build's command stays on its node. */
void publisher_drop_commands(json_t *evidence);

/* Publishes this node's list of builds, and no record. */
MUST_CHECK status_t publisher_push_builds(pc_cache *cache, pc_dataset *dataset);

/* Takes over the evidence; with NULL it is the one that this node has stored. Call publisher_fini() even if
 * this fails. */
MUST_CHECK status_t publisher_init(struct publisher *publisher, pc_cache *cache, const pc_dataset *dataset,
                                   json_t *evidence, const struct reporter *reporter);
void publisher_fini(struct publisher *publisher);
#define SCOPED_PUBLISHER SCOPED(publisher_fini) struct publisher

/* Shows a transfer's progress. `reporter` may be NULL. */
struct transfer publisher_transfer(struct progress *progress, const struct reporter *reporter,
                                   const char *activity);

/* As sharing_publish_results(). `total` may be NULL. */
MUST_CHECK status_t publisher_drain(pc_cache *cache, pc_dataset *dataset, bool lingers,
                                    struct transfer *total);
