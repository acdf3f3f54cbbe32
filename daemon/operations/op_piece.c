/* PIECE: stores or reads a piece of a build's rows. */
#include "catalog.h"
#include "handlers.h"
#include "variant_tasks.h"

static void stored(void *request, status_t status) {
    if (status == ST_OK)
        request_reply(request, &(struct message){0});
    else
        request_fail(request, status);
}

/* The write lane may change the variant's own `files` meanwhile. */
struct wanted {
    const struct data_directory *home;
    char folder[DIRECTORY_NAME_LENGTH + 1];
};

static status_t read_piece(struct request *request) {
    const struct wanted *wanted = request->state;
    return variant_files_read_piece(wanted->home, wanted->folder, request->message->piece,
                                    &request->reply.attachment);
}

static status_t send_piece(struct request *request, status_t status) {
    TRY(status);
    return request_reply(request, &(struct message){0});
}

status_t handle_piece(struct request *request) {
    const struct message *message = request->message;
    if (message->attachment.size) {
        TRY(access_to_store(request));
        return variant_store_piece(request->generation->variant, message->attachment, stored, request);
    }
    struct variant *variant;
    TRY(access_check_name(request));
    TRY(catalog_find(request->core, message->name, message->fingerprint, &variant));
    struct wanted *wanted = request_state(request, sizeof *wanted, NULL);
    if (!wanted)
        return fail_memory();
    wanted->home = variant->files.home;
    memcpy(wanted->folder, variant->files.name, sizeof wanted->folder);
    return request_offload(request, read_piece, send_piece);
}
