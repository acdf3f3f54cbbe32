/* Cuts a build's rows into pieces. */
#include <stdlib.h>

#include "dataset.h"
#include "pieces.h"

#define PIECE_SIZE MIB
/* The sums of a million shards still fit a JSON integer. */
#define KEYS_MASK (((uint64_t)1 << 42) - 1)

static status_t store(pc_dataset *dataset, struct piece_name name, struct slice piece) {
    struct buffer stored = {0};
    status_t status = piece_read_local(dataset, name, &stored);
    buffer_fini(&stored);
    if (status != ST_MISS)
        return status;
    struct call call = {.request = {.op = OP_PIECE, .attachment = piece}};
    do
        status = dataset_call_to_store(dataset, &call);
    while (status == ST_BUSY);
    answer_fini(&call.answer);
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
    struct buffer list = {0};
    for (struct noted_row row; row_next(&rows, &row);)
        buffer_append(&list, &(struct sorted_row){row_key_digest(row.key), row}, sizeof(struct sorted_row));
    struct sorted_row *sorted = (struct sorted_row *)list.data;
    size_t count = list.size / sizeof *sorted;
    status_t status = buffer_status(&list);
    if (count)
        qsort(sorted, count, sizeof *sorted, compare_rows);
    for (size_t i = 0; i < count && status == ST_OK; i++)
        if (i == 0 || compare_rows(&sorted[i - 1], &sorted[i]) != 0)
            status = piece_writer_add(writer, sorted[i].row);
    buffer_fini(&list);
    return status;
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
