#include "pieces.h"

#include <stdlib.h>

#include "link.h"
#include "mirror.h"

uint64_t row_key_digest(struct slice key) {
    uint8_t digest[DIGEST_SIZE];
    checksum_128(key, 0, digest);
    return __builtin_bswap64(load_le(digest, sizeof(uint64_t)));
}

uint64_t row_shard(struct slice key, uint64_t shards) {
    return shards > 1 ? checksum_64(key, 0) % shards : 0;
}

bool row_next(struct slice *rest, struct noted_row *row) {
    struct trace_entry note;
    if (!trace_next(rest, &note) || note.kind != NOTE_ROW)
        return false;
    *row = (struct noted_row){note.name, note.digest, *rest};
    while (rest->size && rest->data[0] != NOTE_ROW && trace_next(rest, &note))
        continue;
    row->notes.size -= rest->size;
    return true;
}

/* ---- Where they are stored ---- */

status_t piece_read_local(pc_dataset *dataset, struct piece_name name, struct buffer *piece) {
    struct call call = {.request = {.op = OP_PIECE, .piece = name.digest}};
    status_t status = dataset_call(dataset, &call);
    struct slice bytes = call_reply(&call)->attachment;
    bool is_whole = status == ST_OK && piece_digest(bytes) == name.digest;
    if (is_whole)
        buffer_append(piece, bytes.data, bytes.size);
    answer_fini(&call.answer);
    if (status == ST_UNAVAILABLE || status == ST_INTERRUPTED)
        return status;
    return is_whole ? buffer_status(piece) : ST_MISS;
}

/* A piece may be loaded under another name, so its checksum has no variant's seed. */
static status_t read_published(pc_dataset *dataset, struct piece_name name, struct buffer *piece) {
    struct link *link;
    TRY(link_meet(dataset, EFFORT_OPTIONAL, &link));
    struct remote remote = link_remote(link, dataset->is_hurried ? EFFORT_OPTIONAL : EFFORT_PERSIST);
    remote.identity.seed = 0;
    struct slice bytes;
    TRY(remote_blame(&remote.store,
                     mirror_map(&remote, (struct object){name.digest, name.digest, name.size}, 0, &bytes)));
    buffer_append(piece, bytes.data, bytes.size);
    mirror_unmap(bytes);
    return buffer_status(piece);
}

static const struct piece *find_kept(const pc_cache *cache, uint64_t digest) {
    const struct piece *piece = cache->pieces;
    while (piece && piece->digest != digest)
        piece = piece->next;
    return piece;
}

status_t piece_read(pc_dataset *dataset, struct piece_name name, struct buffer *piece) {
    status_t status = piece_read_local(dataset, name, piece);
    if (status == ST_MISS && dataset->is_shared)
        status = read_published(dataset, name, piece);
    return status == ST_MISS || status == ST_CORRUPT
               ? fail(ST_CORRUPT,
                      "the list of a build's rows is damaged or gone; run that build again on this node, "
                      "which computes only what is missing")
               : status;
}

status_t pieces_pull(pc_dataset *dataset) {
    struct edition *edition = link_edition(dataset->link);
    json_auto_t *names = heads_pieces(edition ? edition->commit.evidence : NULL);
    edition_release(edition);
    status_t status = names ? ST_OK : fail_memory();
    for (void *at = json_object_iter(names); at && status == ST_OK; at = json_object_iter_next(names, at)) {
        struct buffer piece = {0};
        status = read_published(dataset, piece_name_read(json_object_iter_key(at)), &piece);
        buffer_fini(&piece);
    }
    return status;
}

status_t pieces_push(pc_dataset *local, const struct remote *remote, const json_t *evidence,
                     const json_t *published) {
    json_auto_t *names = heads_pieces(evidence);
    json_auto_t *known = heads_pieces(published);
    status_t status = names && known ? ST_OK : fail_memory();
    for (void *at = json_object_iter(names); at && status == ST_OK; at = json_object_iter_next(names, at)) {
        struct piece_name name = piece_name_read(json_object_iter_key(at));
        struct buffer piece = {0};
        status = json_object_get(known, json_object_iter_key(at)) ? ST_MISS
                                                                  : piece_read_local(local, name, &piece);
        if (status == ST_OK)
            status =
                remote_blame(&remote->store,
                             store_write(&remote->store,
                                         remote_object_name(remote, (struct object){name.digest, 0, 0}).text,
                                         buffer_slice(&piece), false));
        /* One that the daemon lacks has come from the remote. */
        status = status == ST_MISS ? ST_OK : status;
        buffer_fini(&piece);
    }
    return status;
}

/* ---- In memory ---- */

static void piece_free(struct piece *piece) {
    buffer_fini(&piece->bytes);
    free(piece->rows);
    free(piece);
}

status_t piece_keep(pc_cache *cache, struct buffer *bytes, const struct piece **piece) {
    uint64_t digest = piece_digest(buffer_slice(bytes));
    struct piece *made = (*piece = find_kept(cache, digest)) ? NULL : calloc(1, sizeof *made);
    if (!made) {
        buffer_fini(bytes);
        return *piece ? ST_OK : fail_memory();
    }
    struct buffer places = {0};
    struct slice rest = buffer_slice(bytes);
    struct noted_row row;
    for (size_t offset = 0; row_next(&rest, &row); offset = bytes->size - rest.size)
        buffer_append(&places, &(struct row_place){row_key_digest(row.key), offset},
                      sizeof(struct row_place));
    *made = (struct piece){NULL, digest, *bytes, places.size / sizeof *made->rows,
                           (struct row_place *)places.data};
    *bytes = (struct buffer){0};
    if (places.failed || made->bytes.failed) {
        piece_free(made);
        return fail_memory();
    }
    while (!atomic_compare_exchange_weak(&cache->pieces, &made->next, made))
        continue;
    *piece = made;
    return ST_OK;
}

status_t piece_load(pc_dataset *dataset, struct piece_name name, const struct piece **piece) {
    if ((*piece = find_kept(dataset->cache, name.digest)))
        return ST_OK;
    struct buffer bytes = {0};
    status_t status = piece_read(dataset, name, &bytes);
    if (status == ST_OK)
        return piece_keep(dataset->cache, &bytes, piece);
    buffer_fini(&bytes);
    return status;
}

void piece_free_all(pc_cache *cache) {
    for (struct piece *piece; (piece = cache->pieces);) {
        cache->pieces = piece->next;
        piece_free(piece);
    }
}

struct noted_row piece_row(const struct piece *piece, size_t index) {
    struct slice rest = slice_after(buffer_slice(&piece->bytes), piece->rows[index].offset);
    struct noted_row row = {0};
    row_next(&rest, &row);
    return row;
}

bool piece_find(const struct piece *piece, struct slice key, uint64_t digest, struct noted_row *row) {
    size_t low = 0;
    for (size_t high = piece->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (piece->rows[middle].key < digest)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < piece->count && piece->rows[low].key == digest; low++)
        if (slice_equal((*row = piece_row(piece, low)).key, key))
            return true;
    return false;
}
