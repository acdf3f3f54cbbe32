/* OPEN: finds a variant by name, and hands out what direct reads need. */
#include "access.h"
#include "catalog.h"
#include "hint_fill.h"
#include "hints.h"
#include "space.h"

static status_t describe(struct request *request) {
    const struct generation *generation = request->generation;
    const struct variant *variant = generation->variant;
    bool direct = request->message->direct && generation->hints;
    if (direct) {
        hints_descriptors(generation->hints, request->reply.fds);
        request->reply.fd_count = 2;
    }
    return request_reply(request,
                         &(struct message){
                             .fingerprint = slice_of_text(variant->identity.fingerprint),
                             .config = slice_of_text(variant->config),
                             .generation = generation->id,
                             .count = generation->totals.records,
                             .transaction = request->message->direct ? 0 : generation->totals.transaction,
                             .direct = direct,
                         });
}

static void close_unused(void *data_fd) {
    descriptor_close(data_fd);
}

static status_t open_data_file(struct request *request) {
    return environment_share(request->generation->environment, request->state);
}

static status_t make_table(struct request *request, status_t status) {
    int *data_fd = request->state;
    if (status == ST_OK)
        hint_fill_start(request->generation, *data_fd);
    else
        hint_fill_warn_no_table(request->generation);
    *data_fd = -1;
    return describe(request);
}

static status_t open_variant(struct request *request) {
    if (request->message->generation) {
        TRY(access_to_read(request));
        return describe(request);
    }
    struct variant *variant;
    TRY(catalog_resolve(request->core, request->message->name, request->message->fingerprint, &variant));
    TRY(access_check_base(request, variant));
    client_open_variant(request->client, variant);
    space_limit_open(request->core, variant->current);
    request->generation = catalog_pin(variant->current);
    if (!request->message->direct || !variant->on_disk || request->generation->hints ||
        request->generation->damaged)
        return describe(request);
    int *data_fd = request_state(request, sizeof *data_fd, close_unused);
    if (!data_fd)
        return fail_memory();
    *data_fd = -1;
    return request_offload(request, open_data_file, make_table);
}

status_t handle_open(struct request *request) {
    TRY(access_check_name(request));
    /* Whoever asks for direct reads is in a hurry, and has no use for an exact count or a transaction. */
    return request->message->direct ? open_variant(request) : request_after_fills(request, open_variant);
}
