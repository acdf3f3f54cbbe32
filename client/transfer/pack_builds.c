#include "pack_builds.h"

#include <stdlib.h>

#include "builds.h"

static status_t add_piece(struct pack_writer *writer, const char *name, struct slice piece) {
    void *bytes;
    size_t size;
    TRY(pc_entry_pack((pc_query){.key = pc_text(name)},
                      &(pc_value){.kind = PC_BYTES, .as.bytes = {piece.data, piece.size}}, &bytes, &size));
    status_t status = pack_writer_add(writer, slice_of(bytes, size));
    free(bytes);
    return status;
}

status_t pack_add_pieces(struct pack_writer *writer, pc_dataset *dataset, const json_t *evidence) {
    json_auto_t *names = heads_pieces(evidence);
    if (!names)
        return fail_memory();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        SCOPED_BUFFER piece = {0};
        TRY(piece_read(dataset, piece_name_read(json_object_iter_key(at)), &piece));
        TRY(add_piece(writer, json_object_iter_key(at), buffer_slice(&piece)));
    }
    return ST_OK;
}
