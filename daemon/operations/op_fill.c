/* FILL: the results for a connection's leases, acknowledged before they are synced. */
#include "clock.h"
#include "handlers.h"
#include "incoming.h"
#include "record.h"

static void edits_fini(void *edits) {
    buffer_fini(edits);
}

static status_t check_records(struct request *request) {
    return incoming_check(request, request->state);
}

/* The client is not there to hear how this commit goes, so it hears how the last one went. */
static status_t acknowledge(struct request *request) {
    TRY(failure_restore(&request->generation->last_fill));
    return request_reply(request, &(struct message){0});
}

static status_t fill_leases(struct request *request, status_t status) {
    TRY(status);
    const struct buffer *edits = request->state;
    struct generation *generation = request->generation;
    size_t count = edits->size / sizeof(struct edit);
    for (size_t i = 0; i < count; i++) {
        const struct edit *edit = (const struct edit *)edits->data + i;
        struct record record = {0};
        record_locate(edit->record, &record);
        struct lease_subject subject = {generation,
                                        identity_hash_key(&generation->variant->identity, edit->key),
                                        edit->key, record.source};
        status = lease_fill(&subject, &request->client->claimant, edit->record, request->message->has_remote);
        if (status != ST_MISS)
            TRY(status);
    }
    request->client->claimant.progress_ms = clock_ms();
    variant_count_computed(generation->variant, count, request->message->micros);
    return request->core->unsynced_bytes > MAX_UNSYNCED_BYTES ? request_after_writes(request, acknowledge)
                                                              : acknowledge(request);
}

status_t handle_fill(struct request *request) {
    if (request->message->release) {
        lease_void_claimant(&request->client->claimant);
        return request_reply(request, &(struct message){0});
    }
    TRY(access_to_store(request));
    if (!request_state(request, sizeof(struct buffer), edits_fini))
        return fail_memory();
    return request_offload_unless(incoming_is_small(request), request, check_records, fill_leases);
}
