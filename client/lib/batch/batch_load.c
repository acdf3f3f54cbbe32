/* A batch's heads come first, as they say how long its rows are and where its crops can start. Of each
 * payload only the blocks that the cells need are then read or decoded: straight into the row, or into
 * scratch memory if they have to be taken apart. On any doubt a source's records are fetched whole, in the
 * usual way, and the columns are begun again. */
#include "batch_load.h"

#include <stdlib.h>

#include "check.h"
#include "coding.h"
#include "column_fill.h"
#include "fetch_run.h"
#include "pad.h"

struct source_state {
    struct direct_reader reader;
    bool is_whole; /* its records have been fetched */
};

struct loading {
    const struct batch_plan *plan;
    struct batch *batch;
    struct batch_load *load;
    struct column_fill *fills;
    struct source_state *sources;
    /* These three are by query. */
    pc_record **records;
    uint64_t *payloads_at; /* 0 where the record is whole */
    uint8_t *outcomes;
    int64_t *crop_starts;
    size_t unreadable; /* after ST_MISS, the source whose records have to be fetched whole */
};

void batch_scratch_fini(struct batch_scratch *scratch) {
    buffer_fini(&scratch->payload);
    buffer_fini(&scratch->stored);
    buffer_fini(&scratch->blocks);
    buffer_fini(&scratch->numbers);
}

static status_t loading_init(struct loading *loading) {
    size_t fields = loading->plan->field_count;
    size_t sources = loading->plan->source_count;
    size_t count = loading->batch->count;
    size_t queries = loading->batch->starts[sources];
    loading->fills = calloc(1, fields * (sizeof *loading->fills + count * sizeof(struct cell)) +
                                   sources * sizeof *loading->sources + count * sizeof(int64_t) +
                                   queries * (2 * sizeof(void *) + 1));
    if (!loading->fills)
        return fail_memory();
    struct cell *cells = (struct cell *)(loading->fills + fields);
    for (size_t i = 0; i < fields; i++)
        loading->fills[i] = (struct column_fill){
            .shaping = &loading->plan->shapings[i], .crop = loading->plan->crop, .cells = cells + i * count};
    loading->sources = (struct source_state *)(cells + fields * count);
    loading->crop_starts = (int64_t *)(loading->sources + sources);
    loading->records = (pc_record **)(loading->crop_starts + count);
    loading->payloads_at = (uint64_t *)(loading->records + queries);
    loading->outcomes = (uint8_t *)(loading->payloads_at + queries);
    return ST_OK;
}

static void drop_records(struct loading *loading, size_t source) {
    for (size_t i = loading->batch->starts[source]; i < loading->batch->starts[source + 1]; i++) {
        pc_record_free(loading->records[i]);
        loading->records[i] = NULL;
        loading->payloads_at[i] = 0;
    }
}

/* ---- Records ---- */

/* The reader has no table unless one is to be had at once. */
static struct direct_reader reader_for(pc_dataset *dataset) {
    struct direct_reader reader = {.identity = &dataset->identity, .wants_payloads = true};
    if (!dataset->attached || dataset_table_acquire(dataset, EFFORT_OPTIONAL, &reader.direct) != ST_OK)
        reader.direct = NULL;
    return reader;
}

static void look_ahead(struct direct_reader *reader, const struct batch *batch, size_t source, size_t query) {
    reader->ahead = batch->queries + query;
    reader->ahead_count = batch->starts[source + 1] - query;
}

static bool read_heads(struct loading *loading, size_t source) {
    const struct batch *batch = loading->batch;
    pc_dataset *dataset = loading->plan->sources[source].dataset;
    struct direct_reader *reader = &loading->sources[source].reader;
    *reader = reader_for(dataset);
    for (size_t i = batch->starts[source]; reader->direct && i < batch->starts[source + 1]; i++) {
        pc_record **record = &loading->records[i];
        look_ahead(reader, batch, source, i);
        *record = direct_read_head(reader, batch->queries[i], &loading->payloads_at[i]);
        if (!*record || !checker_admits(dataset, &(*record)->layout, false) ||
            record_decode(record, loading->payloads_at[i] ? &NO_SLICE : NULL) != ST_OK)
            return false;
    }
    return reader->direct;
}

static bool waits_for_caller(const struct loading *loading, size_t source) {
    return loading->plan->sources[source].with_fallback && !loading->load->may_fall_back;
}

static status_t fetch_whole(struct loading *loading, size_t source) {
    drop_records(loading, source);
    loading->sources[source].is_whole = true;
    size_t first = loading->batch->starts[source];
    struct fetch fetch = {.dataset = loading->plan->sources[source].dataset,
                          .queries = loading->batch->queries + first,
                          .count = loading->batch->starts[source + 1] - first,
                          .records = loading->records + first,
                          .outcomes = loading->outcomes + first};
    const pc_field *field = loading->plan->sources[source].with_fallback;
    if (field)
        return field->fallback(field->context, fetch.queries, fetch.count, fetch.records);
    TRY(fetch_run(&fetch));
    for (size_t i = 0; i < fetch.count; i++)
        TRY(fetch_explain(&fetch, i));
    return ST_OK;
}

static uint8_t *room_for(struct buffer *buffer, size_t size) {
    buffer->size = 0;
    uint8_t *room = buffer_extend(buffer, size + 1);
    if (!room)
        buffer_fini(buffer);
    return room;
}

/* Puts the blocks from `first` to before `end` where they belong in the plain payload. */
static bool read_blocks(struct loading *loading, size_t source, size_t query, size_t first, size_t end,
                        uint8_t *payload) {
    const struct record *head = &loading->records[query]->layout;
    uint8_t *plain = payload + first * record_block_limit(head);
    uint8_t *stored = head->is_coded
                          ? room_for(&loading->load->scratch->stored,
                                     record_block_offset(head, end) - record_block_offset(head, first))
                          : plain;
    return stored &&
           direct_read_blocks(&loading->sources[source].reader, head, loading->payloads_at[query], first, end,
                              stored) &&
           (!head->is_coded || coding_read_range(head, first, end, stored, plain) == ST_OK);
}

/* Only what the query's cells need is there. NULL if it cannot be read directly. */
static const uint8_t *payload_of(struct loading *loading, size_t source, size_t query) {
    const struct batch *batch = loading->batch;
    const pc_record *record = loading->records[query];
    if (!loading->payloads_at[query])
        return record->layout.start + record->layout.head_size;
    size_t block_count = record_block_count(&record->layout);
    uint8_t *blocks = room_for(&loading->load->scratch->blocks, block_count / 8);
    if (!blocks)
        return NULL;
    struct slice set = slice_of(memset(blocks, 0, block_count / 8 + 1), block_count / 8 + 1);
    uint8_t *payload = NULL;
    for (size_t cell = batch->first_cell[query]; cell != NO_CELL; cell = batch->next_cell[cell]) {
        const struct column_fill *fill = &loading->fills[cell / batch->count];
        column_fill_mark_blocks(fill, cell % batch->count, blocks);
        payload = payload ? payload : column_fill_place_for_payload(fill, cell % batch->count);
    }
    if (!payload && !(payload = room_for(&loading->load->scratch->payload, record->layout.plain_size)))
        return NULL;
    look_ahead(&loading->sources[source].reader, batch, source, query);
    for (size_t first = 0, end; block_set_next_run(set, block_count, &first, &end); first = end)
        if (!read_blocks(loading, source, query, first, end, payload))
            return NULL;
    return payload;
}

/* ---- Columns ---- */

static status_t blame(const struct loading *loading, size_t field, size_t row, status_t status) {
    const struct batch *batch = loading->batch;
    const pc_query *query = &batch->queries[batch->query_of[field * batch->count + row]];
    return dataset_blame(loading->plan->fields[batch_field_at(loading->plan, batch, field, row)].dataset,
                         slice_of_bytes(query->key), status);
}

static status_t measure_column(struct loading *loading, size_t field) {
    const struct batch *batch = loading->batch;
    struct column_fill *fill = &loading->fills[field];
    fill->form = (struct form){.cast = fill->shaping->dtype};
    for (size_t row = 0; row < batch->count; row++) {
        size_t at = batch_field_at(loading->plan, batch, field, row);
        size_t query = batch->query_of[field * batch->count + row];
        TRY(blame(loading, field, row,
                  column_fill_add(fill, &loading->plan->fields[at], loading->records[query])));
        loading->unreadable = loading->plan->source_of[at];
        if (loading->payloads_at[query] && column_fill_lists_arrays(fill, row))
            return ST_MISS;
    }
    return blame(loading, field, 0, column_fill_check_shaping(fill));
}

/* Every start at which all cropped fields have their steps is equally likely. */
static void draw_crop_starts(struct loading *loading) {
    const struct batch_plan *plan = loading->plan;
    for (size_t row = 0; plan->crop && loading->batch->seed && row < loading->batch->count; row++) {
        size_t latest = SIZE_MAX;
        for (size_t field = 0; field < plan->field_count; field++)
            latest = smaller(latest, column_fill_latest_start(&loading->fills[field], row));
        uint64_t drawn =
            checksum_64(slice_of((uint64_t[]){loading->batch->seed, row}, 2 * sizeof(uint64_t)), 0);
        loading->crop_starts[row] = (int64_t)(drawn % (latest / plan->crop_unit + 1) * plan->crop_unit);
    }
}

static status_t fill_cells(struct loading *loading, size_t source, size_t query) {
    const struct batch *batch = loading->batch;
    const uint8_t *payload = payload_of(loading, source, query);
    loading->unreadable = source;
    if (!payload)
        return ST_MISS;
    for (size_t cell = batch->first_cell[query]; cell != NO_CELL; cell = batch->next_cell[cell]) {
        size_t field = cell / batch->count;
        size_t row = cell % batch->count;
        TRY(blame(loading, field, row,
                  column_fill_row(&loading->fills[field], row, payload, &loading->load->scratch->numbers)));
    }
    return ST_OK;
}

static status_t fill_columns(struct loading *loading) {
    const struct batch_plan *plan = loading->plan;
    struct batch *batch = loading->batch;
    for (size_t field = 0; field < plan->field_count; field++)
        TRY(measure_column(loading, field));
    draw_crop_starts(loading);
    for (size_t field = 0; field < plan->field_count; field++) {
        size_t unfit = 0;
        status_t status = column_fill_begin(&loading->fills[field], loading->crop_starts, plan->pools[field],
                                            batch->rooms[field], &unfit);
        batch->columns[field] = loading->fills[field].column;
        TRY(blame(loading, field, unfit, status));
    }
    for (size_t source = 0; source < plan->source_count; source++)
        for (size_t query = batch->starts[source]; query < batch->starts[source + 1]; query++)
            TRY(fill_cells(loading, source, query));
    return ST_OK;
}

static status_t run(struct loading *loading) {
    const size_t *starts = loading->batch->starts;
    for (size_t source = 0; source < loading->plan->source_count; source++) {
        if (starts[source] == starts[source + 1] || read_heads(loading, source))
            continue;
        if (waits_for_caller(loading, source))
            return ST_OK;
        TRY(fetch_whole(loading, source));
    }
    status_t status;
    while ((status = fill_columns(loading)) == ST_MISS && !loading->sources[loading->unreadable].is_whole) {
        pad_flush();
        batch_drop_columns(loading->plan, loading->batch);
        if (waits_for_caller(loading, loading->unreadable))
            return ST_OK;
        TRY(fetch_whole(loading, loading->unreadable));
    }
    return status;
}

status_t batch_load(const struct batch_plan *plan, struct batch *batch, struct batch_load *load) {
    struct loading loading = {plan, batch, .load = load};
    TRY(loading_init(&loading));
    status_t status = run(&loading);
    pad_flush();
    if (status != ST_OK)
        batch_drop_columns(plan, batch);
    for (size_t source = 0; source < plan->source_count; source++) {
        const struct source_state *state = &loading.sources[source];
        if (batch->columns[0] && state->reader.direct && !state->is_whole)
            hit_tally_add(&plan->sources[source].dataset->hits,
                          batch->starts[source + 1] - batch->starts[source]);
        load->was_cold |= state->reader.advised;
        direct_release(state->reader.direct);
        drop_records(&loading, source);
    }
    free(loading.fills);
    return status;
}

void batch_advise(const struct batch_plan *plan, const struct batch *batch) {
    for (size_t source = 0; source < plan->source_count; source++) {
        struct direct_reader reader = reader_for(plan->sources[source].dataset);
        look_ahead(&reader, batch, source, batch->starts[source]);
        if (reader.direct)
            direct_advise(&reader);
        direct_release(reader.direct);
    }
}
