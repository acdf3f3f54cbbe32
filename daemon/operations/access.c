#include "access.h"

#include "catalog.h"
#include "log.h"
#include "record.h"
#include "space.h"
#include "text.h"
#include "variant_tasks.h"

status_t access_check_name(const struct request *request) {
    struct slice name = request->message->name;
    if (slice_starts_with(name, slice_of_text(FILE_DIGESTS_NAME)) &&
        !slice_is(name, FORMAT(FILE_DIGESTS_NAME "%u", request->peer->uid)))
        return fail(ST_DENIED, "names that start with " FILE_DIGESTS_NAME " are reserved");
    return ST_OK;
}

status_t access_as_operator(const struct request *request, const char *action) {
    uid_t own = request->core->uid;
    return request->peer->uid == own || request->peer->uid == 0
               ? ST_OK
               : fail(ST_DENIED, "only root and the daemon's own user, uid %u, may %s", own, action);
}

static status_t create_variant(struct request *request, struct variant **variant) {
    status_t status;
    struct variant *oldest;
    while ((status = catalog_create(request->core, request->message, request->peer->uid, variant)) ==
               ST_FULL &&
           (oldest = eviction_choose(request->core, NULL, 0)))
        TRY(eviction_drop(oldest, "the limit on datasets", &request->notice));
    TRY(status);
    SCOPED_BUFFER news = {0};
    if (!variant_holds_digests(*variant))
        catalog_describe_new_variant(
            *variant, request->message->op == OP_EVIDENCE || request->message->op == OP_PIECE, &news);
    if (news.size) {
        log_line(LOG_INFO, "%s", buffer_text(&news));
        buffer_printf(&request->notice, "%s%s", request->notice.size ? "; " : "", buffer_text(&news));
    }
    return ST_OK;
}

/* A result needs no check: its lease ends if the records are dropped. */
status_t access_check_base(const struct request *request, const struct variant *variant) {
    const struct message *message = request->message;
    return message->has_remote && message->op != OP_FILL && !message->generation
               ? variant_check_base(variant, (struct base){message->base, message->seen})
               : ST_OK;
}

/* A request that names a generation means the draft, which may have become the current one since. */
static status_t hold(struct request *request, struct variant *variant) {
    uint64_t wanted = request->message->generation;
    struct generation *generation =
        variant->draft && variant->draft->id == wanted ? variant->draft : variant->current;
    if (wanted && generation->id != wanted)
        return fail(ST_NO_DATASET, "its rebuild has been given up, replaced or flushed; start another");
    TRY(access_check_base(request, variant));
    if (request_must_wait_for_copy(request, generation)) {
        request_retry_after_copy(request, variant);
        return REQUEST_DEFERRED;
    }
    if (!request->message->inspect)
        variant_touch(variant);
    client_open_variant(request->client, variant);
    space_limit_open(request->core, generation);
    request->generation = catalog_pin(generation);
    return ST_OK;
}

status_t access_to_read(struct request *request) {
    struct variant *variant;
    TRY(access_check_name(request));
    TRY(catalog_find(request->core, request->message->name, request->message->fingerprint, &variant));
    return hold(request, variant);
}

status_t access_to_store(struct request *request) {
    const struct message *message = request->message;
    struct variant *variant;
    TRY(access_check_name(request));
    status_t status = catalog_find(request->core, message->name, message->fingerprint, &variant);
    if (status == ST_NO_DATASET && message->config.size && !message->generation)
        status = message->base ? fail(ST_STALE, "it has no records on that version of the remote")
                               : create_variant(request, &variant);
    TRY(status);
    if (!variant_may_store(variant, request->peer->uid))
        return fail(ST_DENIED,
                    "it belongs to uid %u, who did not create it with shared=True; use a name of your own",
                    variant->owner);
    TRY(hold(request, variant));
    struct admission write = {
        request->generation, message->attachment.size, .is_result = message->op == OP_FILL,
        .is_of_build = message->op == OP_PUT && message->recomputable, .notice = &request->notice};
    status = write.bytes ? space_admit(&write) : ST_OK;
    /* The job has moved on to this variant though it can store nothing, and `flush --old` has to see that. */
    if (status == ST_FULL && write.is_result && !variant_exists(variant) &&
        catalog_last_used_sibling(variant))
        variant_create_empty(variant);
    if (status != ST_BUSY)
        return status;
    request_retry_after_copy(request, write.awaited);
    return REQUEST_DEFERRED;
}

status_t access_to_change(struct request *request) {
    TRY(access_to_read(request));
    return variant_check_change(request->generation->variant, request->peer->uid);
}

status_t access_check_keys(const struct request *request) {
    const struct message *message = request->message;
    if (message->sources.count && message->sources.count != message->keys.count)
        return fail(ST_BAD_ARGUMENT, "%zu keys but %zu sources", message->keys.count, message->sources.count);
    for (size_t i = 0; i < message->keys.count; i++) {
        TRY(record_check_key(message->keys.items[i]));
        size_t source_size = message_source(message, i).size;
        if (source_size != 0 && source_size != DIGEST_SIZE)
            return fail(ST_BAD_ARGUMENT, "a source has %d bytes, or none", DIGEST_SIZE);
    }
    return ST_OK;
}
