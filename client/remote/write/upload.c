#include "upload.h"

#include <stdlib.h>
#include <unistd.h>

#include "items.h"
#include "parallel.h"
#include "text.h"

status_t upload_shard_size(uint64_t *size) {
    const char *given = secure_getenv("PHONOCACHE_SHARD_SIZE");
    *size = 64 * MIB;
    if (given && *given && (!text_parse_size(given, size) || *size < KIB || *size > GIB / 2))
        return fail(ST_BAD_ARGUMENT, "PHONOCACHE_SHARD_SIZE is %s; give a size from 1K to 512M",
                    QUOTE_TEXT(given));
    return ST_OK;
}

static status_t write_out(struct shard_writer *writer, struct slice more) {
    TRY(buffer_status(&writer->unwritten));
    if (!writer->has_file)
        TRY(store_scratch(NO_SLICE, &writer->fd));
    writer->has_file = true;
    bool written =
        file_write_all(writer->fd, buffer_slice(&writer->unwritten)) && file_write_all(writer->fd, more);
    writer->unwritten.size = 0;
    return written ? ST_OK : fail_errno("cannot gather a shard in memory");
}

status_t shard_writer_add(struct shard_writer *writer, const struct record *record, struct slice note,
                          struct locator *at) {
    struct shard_object *shard = &writer->shard;
    if (shard->footer_at + record_size(record) + writer->footer.size + FOOTER_ITEM_PREFIX +
            record->head_size + note.size >
        UINT32_MAX)
        return fail(ST_BAD_VALUE, "key %s is too large for a shard", QUOTE(record->key));
    *at = locator_of(record, note);
    at->offset = shard->footer_at;
    at->item = (uint32_t)writer->footer.size;
    footer_append(&writer->footer, &(struct footer_item){at->offset, *record, note});
    shard->footer_at += at->size;
    shard->records++;
    if (writer->unwritten.size + at->size > 64 * KIB)
        return write_out(writer, record_bytes(record));
    buffer_append(&writer->unwritten, record->start, at->size);
    return ST_OK;
}

status_t shard_writer_upload(struct shard_writer *writer, const struct remote *remote,
                             struct shard_object *shard) {
    struct slice footer = buffer_slice(&writer->footer);
    if (!(*shard = writer->shard).records)
        return ST_OK;
    TRY(buffer_status(&writer->footer));
    TRY(write_out(writer, footer));
    shard->object = (struct object){object_new_tag(), checksum_64(footer, remote->identity.seed),
                                    shard->footer_at + footer.size};
    if (ftruncate(writer->fd, (off_t)shard->object.size) != 0)
        return fail_errno("cannot gather a shard in memory");
    TRY(remote->store.type->put(&remote->store, remote_object_name(remote, shard->object).text, writer->fd));
    writer->shard = (struct shard_object){0};
    writer->footer.size = 0;
    return lseek(writer->fd, 0, SEEK_SET) == 0 ? ST_OK : fail_errno("cannot gather a shard in memory");
}

void shard_writer_fini(struct shard_writer *writer) {
    if (writer->has_file)
        close(writer->fd);
    buffer_fini(&writer->unwritten);
    buffer_fini(&writer->footer);
}

status_t upload_index(const struct remote *remote, const struct buffer *contents, struct object *object) {
    *object = (struct object){0};
    if (contents->failed || !contents->size)
        return buffer_status(contents);
    struct slice bytes = buffer_slice(contents);
    *object = (struct object){object_new_tag(), checksum_64(bytes, remote->identity.seed), bytes.size};
    return store_write(&remote->store, remote_object_name(remote, *object).text, bytes, false);
}

struct table_upload {
    const struct remote *remote;
    unsigned bits;
    piece_source *source;
    void *context;
    struct object *pieces;
};

static status_t upload_piece(void *context, size_t piece) {
    const struct table_upload *upload = context;
    SCOPED_BUFFER locators = {0};
    TRY(upload->source(upload->context, upload->bits, piece, &locators));
    return upload_index(upload->remote, &locators, &upload->pieces[piece]);
}

status_t upload_segment(const struct remote *remote, struct segment segment, uint64_t keys,
                        piece_source *source, void *context, struct object *object) {
    while (segment.bits < MAX_PIECE_BITS && keys >> segment.bits > PIECE_KEYS)
        segment.bits++;
    size_t count = (size_t)1 << segment.bits;
    SCOPED_MEMORY struct object *pieces = scoped_calloc(count, sizeof *pieces);
    if (!pieces)
        return fail_memory();
    struct table_upload upload = {remote, segment.bits, source, context, pieces};
    TRY(parallel_run((struct parallel){count, PARALLEL_REQUESTS, upload_piece, .context = &upload},
                     &remote->store.patience));
    SCOPED_BUFFER bytes = {0};
    segment.pieces = pieces;
    segment_format(&segment, &bytes);
    return upload_index(remote, &bytes, object);
}
