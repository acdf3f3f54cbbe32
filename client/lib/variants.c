#include "variants.h"

#include <stdlib.h>

#include "canonical.h"
#include "dataset.h"
#include "json_reader.h"
#include "text.h"

status_t variants_describe(pc_cache *cache, const char *name, const char *fingerprint, bool persists,
                           json_t **entries) {
    *entries = NULL;
    pc_report_hits();
    struct call call = {.request = {.op = OP_DESCRIBE,
                                    .name = slice_of_text(name),
                                    .fingerprint = slice_of_text(fingerprint)},
                        .effort = persists ? EFFORT_PERSIST : EFFORT_OPTIONAL};
    TRY(cache_call(cache, &call));
    status_t status = json_reader_parse(call_reply(&call)->attachment, entries);
    answer_fini(&call.answer);
    return status == ST_BAD_ARGUMENT ? fail(ST_PROTOCOL, "the daemon's description of a dataset is not JSON")
                                     : status;
}

static status_t send_evidence(pc_dataset *dataset, const struct buffer *text) {
    TRY(buffer_status(text));
    if (text->size > MAX_CONFIG_SIZE)
        return fail(ST_BAD_ARGUMENT, "its evidence takes %s; the limit is %s", SIZE_TEXT(text->size),
                    SIZE_TEXT(MAX_CONFIG_SIZE));
    TRY(dataset_attach_to_store(dataset, EFFORT_OPTIONAL));
    struct call call = {.request = {.op = OP_EVIDENCE, .evidence = buffer_slice(text)},
                        .effort = EFFORT_OPTIONAL};
    status_t status = dataset_call_to_store(dataset, &call);
    answer_fini(&call.answer);
    return status;
}

status_t variant_set_evidence(pc_dataset *dataset, const json_t *evidence) {
    struct buffer text = {0};
    canonical_append(&text, evidence);
    status_t status = send_evidence(dataset, &text);
    buffer_fini(&text);
    return dataset_blame(dataset, NO_SLICE, status);
}

struct lock {
    pc_cache *cache;
    struct channel *channel; /* the daemon knows the lock as this connection's */
};

status_t cache_lock(pc_cache *cache, const char *name, double timeout_seconds, struct lock **lock) {
    if (!(*lock = calloc(1, sizeof **lock)))
        return fail_memory();
    (*lock)->cache = cache;
    struct call call = {.request = {.op = OP_LOCK, .name = slice_of_text(name)},
                        .effort = EFFORT_OPTIONAL,
                        .keep_channel = &(*lock)->channel};
    cache_prepare_wait(cache, timeout_seconds, &call.request);
    status_t status;
    while ((status = cache_call(cache, &call)) == ST_OK) {
        struct slice outcomes = call_reply(&call)->outcomes;
        bool is_held = outcomes.size && outcomes.data[0] == OUTCOME_HIT;
        answer_fini(&call.answer);
        if (is_held)
            return ST_OK;
        cache_give_back(cache, (*lock)->channel);
    }
    free(*lock);
    *lock = NULL;
    return status;
}

void cache_unlock(struct lock *lock) {
    if (!lock)
        return;
    struct failure failure;
    failure_save(&failure, ST_UNAVAILABLE);
    /* Closing the channel releases it too, but the daemon then forgets which datasets this process has open.
     */
    if (channel_post(lock->channel, &(struct message){.op = OP_UNLOCK}))
        cache_give_back(lock->cache, lock->channel);
    else
        channel_free(lock->channel);
    free(lock);
    failure_restore(&failure);
}
