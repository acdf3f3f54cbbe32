#include "pieces.h"

#include <stdlib.h>

#include "mirror.h"
#include "refresh.h"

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

/* The daemon's alone. ST_MISS if it has none that is whole. */
static status_t piece_read_local(pc_dataset *dataset, struct piece_name name, struct buffer *piece) {
    SCOPED_CALL call = {.request = {.op = OP_PIECE, .piece = name.digest}};
    status_t status = dataset_call(dataset, &call);
    if (status == ST_UNAVAILABLE || status == ST_INTERRUPTED)
        return status;
    struct slice bytes = call_reply(&call)->attachment;
    if (status != ST_OK || piece_digest(bytes) != name.digest)
        return ST_MISS;
    buffer_append(piece, bytes.data, bytes.size);
    return buffer_status(piece);
}

/* A piece may be loaded under another name, so its checksum has no variant's seed. */
static status_t read_published(pc_dataset *dataset, struct piece_name name, struct buffer *piece) {
    struct tracker *tracker;
    TRY(tracker_open(dataset, EFFORT_OPTIONAL, &tracker));
    struct remote remote = tracker_remote(tracker, dataset_effort(dataset, EFFORT_PERSIST));
    remote.identity.seed = 0;
    struct slice bytes;
    TRY(remote_blame(&remote.store,
                     mirror_map(&remote, (struct object){name.digest, name.digest, name.size}, 0, &bytes)));
    buffer_append(piece, bytes.data, bytes.size);
    mirror_unmap(bytes);
    return buffer_status(piece);
}

static const struct piece *find_kept(const pc_cache *cache, uint64_t digest) {
    const struct owned *each = cache->pieces;
    while (each && ((const struct piece *)each)->digest != digest)
        each = each->next;
    return (const struct piece *)each;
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
    SCOPED_SNAPSHOT *snapshot = tracker_snapshot(dataset->tracker);
    json_auto_t *names = heads_pieces(snapshot ? snapshot->commit.evidence : NULL);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        SCOPED_BUFFER piece = {0};
        TRY(read_published(dataset, piece_name_read(json_object_iter_key(at)), &piece));
    }
    return names ? ST_OK : fail_memory();
}

status_t pieces_push(pc_dataset *local, const struct remote *remote, const json_t *evidence,
                     const json_t *published) {
    json_auto_t *names = heads_pieces(evidence);
    json_auto_t *known = heads_pieces(published);
    if (!names || !known)
        return fail_memory();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        struct piece_name name = piece_name_read(json_object_iter_key(at));
        SCOPED_BUFFER piece = {0};
        status_t status = json_object_get(known, json_object_iter_key(at))
                              ? ST_MISS
                              : piece_read_local(local, name, &piece);
        /* One that the daemon lacks has come from the remote. */
        if (status == ST_MISS)
            continue;
        TRY(status);
        struct object_name object = remote_object_name(remote, (struct object){.tag = name.digest});
        TRY(remote_blame(&remote->store,
                         store_write(&remote->store, object.text, buffer_slice(&piece), false)));
    }
    return ST_OK;
}

/* ---- In memory ---- */

static void piece_free(void *item) {
    struct piece *piece = item;
    buffer_fini(&piece->bytes);
    free(piece->rows);
    free(piece);
}

/* Takes over the bytes. */
static status_t piece_keep(pc_cache *cache, struct buffer *bytes, const struct piece **piece) {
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
    *made = (struct piece){
        {0}, digest, *bytes, places.size / sizeof *made->rows, (struct row_place *)places.data};
    *bytes = (struct buffer){0};
    if (places.failed || made->bytes.failed) {
        piece_free(made);
        return fail_memory();
    }
    owned_add(&cache->pieces, &made->owned, piece_free);
    *piece = made;
    return ST_OK;
}

status_t piece_load(pc_dataset *dataset, struct piece_name name, const struct piece **piece) {
    if ((*piece = find_kept(dataset->cache, name.digest)))
        return ST_OK;
    SCOPED_BUFFER bytes = {0};
    TRY(piece_read(dataset, name, &bytes));
    return piece_keep(dataset->cache, &bytes, piece);
}

static struct noted_row piece_row(const struct piece *piece, size_t index) {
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

/* ---- Cutting a build's rows into pieces ---- */

#define PIECE_SIZE MIB
/* The sums of a million shards still fit a JSON integer. */
#define KEYS_MASK (((uint64_t)1 << 42) - 1)

static status_t store(pc_dataset *dataset, struct piece_name name, struct slice piece) {
    SCOPED_BUFFER stored = {0};
    status_t status = piece_read_local(dataset, name, &stored);
    if (status != ST_MISS)
        return status;
    SCOPED_CALL call = {.request = {.op = OP_PIECE, .attachment = piece}};
    do
        status = dataset_call_to_store(dataset, &call);
    while (status == ST_BUSY);
    /* Who may not store in a dataset can still find that it has all the rows. */
    return status == ST_DENIED ? ST_OK : dataset_blame(dataset, NO_SLICE, status);
}

status_t piece_write(const struct piece_writer *writer, struct slice piece, json_t **name) {
    struct noted_row first;
    struct slice rest = piece;
    struct piece_name named = {piece_digest(piece), piece.size,
                               row_next(&rest, &first) ? row_key_digest(first.key) : 0};
    TRY(writer->stores ? store(writer->dataset, named, piece) : ST_OK);
    if (writer->keeps) {
        struct buffer copy = {0};
        buffer_append(&copy, piece.data, piece.size);
        TRY(piece_keep(writer->dataset->cache, &copy, &(const struct piece *){0}));
    }
    return (*name = piece_name_write(named)) ? ST_OK : fail_memory();
}

static status_t cut(struct piece_writer *writer) {
    TRY(buffer_status(&writer->piece));
    if (!writer->names && !(writer->names = json_array()))
        return fail_memory();
    if (!writer->piece.size)
        return ST_OK;
    json_t *name;
    TRY(piece_write(writer, buffer_slice(&writer->piece), &name));
    writer->piece.size = 0;
    return json_array_append_new(writer->names, name) == 0 ? ST_OK : fail_memory();
}

status_t piece_writer_add(struct piece_writer *writer, struct noted_row row) {
    trace_append(&writer->piece, (struct trace_entry){NOTE_ROW, row.key, row.source});
    buffer_append(&writer->piece, row.notes.data, row.notes.size);
    writer->rows++;
    writer->keys += row_key_digest(row.key);
    return writer->piece.size >= PIECE_SIZE ? cut(writer) : ST_OK;
}

struct sorted_row {
    uint64_t digest;
    struct noted_row row;
};

static int compare_rows(const void *first, const void *second) {
    const struct sorted_row *a = first;
    const struct sorted_row *b = second;
    return a->digest != b->digest ? (a->digest > b->digest) - (a->digest < b->digest)
                                  : slice_compare(a->row.key, b->row.key);
}

status_t piece_writer_add_all(struct piece_writer *writer, struct slice rows) {
    SCOPED_BUFFER list = {0};
    for (struct noted_row row; row_next(&rows, &row);)
        buffer_append(&list, &(struct sorted_row){row_key_digest(row.key), row}, sizeof(struct sorted_row));
    TRY(buffer_status(&list));
    struct sorted_row *sorted = (struct sorted_row *)list.data;
    size_t count = list.size / sizeof *sorted;
    if (count)
        qsort(sorted, count, sizeof *sorted, compare_rows);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_rows(&sorted[i - 1], &sorted[i]) != 0)
            TRY(piece_writer_add(writer, sorted[i].row));
    return ST_OK;
}

status_t piece_writer_end(struct piece_writer *writer, json_t **part) {
    TRY(cut(writer));
    *part = json_pack("{s:O, s:I, s:I}", "pieces", writer->names, "rows", (json_int_t)writer->rows, "keys",
                      (json_int_t)(writer->keys & KEYS_MASK));
    return *part ? ST_OK : fail_memory();
}

void piece_writer_fini(struct piece_writer *writer) {
    buffer_fini(&writer->piece);
    json_decref(writer->names);
}
