/* A batch's heads come first, as they say how long its rows are. Each payload is then read or decoded into
 * its row, or into scratch memory if it has to be taken apart. On any doubt the dataset's records are fetched
 * whole, in the usual way. */
#include "batch_load.h"

#include <stdlib.h>

#include "check.h"
#include "coding.h"
#include "column_fill.h"
#include "dataset_table.h"
#include "fetch.h"
#include "link.h"
#include "pad.h"

/* The fields of one dataset, and its records. */
struct share {
    const struct batch_plan *plan;
    struct batch_load *load;
    pc_dataset *dataset;
    const pc_field *with_fallback;
    struct column_fill *fills;
    size_t fill_count;
    pc_record **records;
    uint64_t *payloads_at; /* 0 where the record is whole */
    uint8_t *outcomes;
    struct direct_reader reader;
};

static bool is_first_of_dataset(const struct batch_plan *plan, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (plan->fields[i].dataset == plan->fields[index].dataset)
            return false;
    return true;
}

static void share_reset(struct share *share) {
    for (size_t i = 0; i < share->load->count; i++) {
        pc_record_free(share->records[i]);
        share->records[i] = NULL;
        share->payloads_at[i] = 0;
    }
    for (size_t i = 0; i < share->fill_count; i++) {
        pc_column_free(share->fills[i].column);
        share->fills[i].column = NULL;
    }
}

static status_t share_init(struct share *share) {
    const struct batch_plan *plan = share->plan;
    size_t count = share->load->count;
    share->fills = calloc(1, plan->field_count * (sizeof *share->fills + count * sizeof(void *)) +
                                 count * (2 * sizeof(void *) + 1));
    if (!share->fills)
        return fail_memory();
    share->records = (pc_record **)(share->fills + plan->field_count);
    share->payloads_at = (uint64_t *)(share->records + count);
    const pc_value **parts = (const pc_value **)(share->payloads_at + count);
    for (const pc_field *field = plan->fields; field < plan->fields + plan->field_count; field++) {
        if (field->dataset != share->dataset)
            continue;
        share->fills[share->fill_count++] = (struct column_fill){.field = field, .parts = parts};
        share->with_fallback = field->fallback ? field : share->with_fallback;
        parts += count;
    }
    share->outcomes = (uint8_t *)parts;
    return ST_OK;
}

static status_t begin_columns(struct share *share, bool are_whole) {
    for (struct column_fill *fill = share->fills; fill < share->fills + share->fill_count; fill++) {
        size_t unfit;
        status_t status = column_fill_measure(fill, share->records, share->load->count, &unfit);
        if (status != ST_OK)
            return dataset_blame(share->dataset, slice_of_bytes(share->load->queries[unfit].key), status);
        if (!are_whole && column_fill_lists_arrays(fill))
            return ST_MISS;
        ptrdiff_t index = fill->field - share->plan->fields;
        TRY(dataset_blame(share->dataset, NO_SLICE,
                          column_fill_begin(fill, share->plan->pools[index], share->load->rooms[index])));
    }
    return ST_OK;
}

static void look_ahead_from(struct share *share, size_t row) {
    share->reader.ahead = share->load->queries + row;
    share->reader.ahead_count = share->load->count - row;
}

/* NULL if it cannot be read directly. */
static const uint8_t *payload_of(struct share *share, size_t row, struct buffer *scratch) {
    const pc_record *record = share->records[row];
    if (!share->payloads_at[row])
        return record->layout.start + record->layout.head_size;
    uint8_t *to = NULL;
    for (size_t i = 0; i < share->fill_count && !to; i++)
        to = column_fill_place_for_payload(&share->fills[i], row, record);
    const struct record *head = &record->layout;
    size_t plain_room = to ? 0 : head->plain_size;
    scratch->size = 0;
    if (!buffer_extend(scratch, plain_room + (head->is_coded ? head->payload_size : 0) + 1)) {
        buffer_fini(scratch);
        return NULL;
    }
    to = to ? to : scratch->data;
    uint8_t *stored = head->is_coded ? scratch->data + plain_room : to;
    look_ahead_from(share, row);
    bool is_read = direct_read_payload(&share->reader, head, share->payloads_at[row], stored) &&
                   (!head->is_coded || coding_read(head, NULL, stored, to) == ST_OK);
    return is_read ? to : NULL;
}

/* ST_MISS if the records have to be fetched whole. */
static status_t fill_columns(struct share *share, struct buffer *scratch, bool are_whole) {
    TRY(begin_columns(share, are_whole));
    for (size_t row = 0; row < share->load->count; row++) {
        const uint8_t *payload = payload_of(share, row, scratch);
        if (!payload)
            return ST_MISS;
        for (size_t i = 0; i < share->fill_count; i++)
            column_fill_row(&share->fills[i], row, share->records[row], payload);
    }
    return ST_OK;
}

static status_t read_heads(struct share *share) {
    for (size_t row = 0; row < share->load->count; row++) {
        look_ahead_from(share, row);
        share->records[row] =
            direct_read_head(&share->reader, share->load->queries[row], &share->payloads_at[row]);
        if (!share->records[row] || !checker_admits(share->dataset, &share->records[row]->layout, false) ||
            record_decode(&share->records[row], share->payloads_at[row] ? &NO_SLICE : NULL) != ST_OK)
            return ST_MISS;
    }
    return ST_OK;
}

/* The reader has no table unless one is to be had at once. */
static struct direct_reader reader_for(pc_dataset *dataset) {
    struct direct_reader reader = {.identity = &dataset->identity, .wants_payloads = true};
    if (!dataset->attached || dataset_table_acquire(dataset, EFFORT_OPTIONAL, &reader.direct) != ST_OK)
        reader.direct = NULL;
    return reader;
}

static status_t load_directly(struct share *share, struct buffer *scratch) {
    share->reader = reader_for(share->dataset);
    status_t status = share->reader.direct ? read_heads(share) : ST_MISS;
    if (status == ST_OK)
        status = fill_columns(share, scratch, false);
    if (status == ST_OK)
        hit_tally_add(&share->dataset->hits, share->load->count);
    share->load->was_cold |= share->reader.advised;
    direct_release(share->reader.direct);
    return status;
}

static status_t fetch_whole(struct share *share) {
    const struct batch_load *load = share->load;
    if (share->with_fallback)
        return share->with_fallback->fallback(share->with_fallback->context, load->queries, load->count,
                                              share->records);
    struct fetch fetch = {.dataset = share->dataset,
                          .queries = load->queries,
                          .count = load->count,
                          .records = share->records,
                          .outcomes = share->outcomes};
    TRY(fetch_run(&fetch));
    for (size_t i = 0; i < load->count; i++)
        TRY(fetch_explain(&fetch, i));
    return ST_OK;
}

static status_t load_share(struct share *share, struct buffer *scratch) {
    status_t status = load_directly(share, scratch);
    if (status == ST_MISS) {
        share_reset(share);
        if (share->with_fallback && !share->load->may_fall_back)
            return ST_OK;
        TRY(fetch_whole(share));
        status = fill_columns(share, scratch, true);
    }
    TRY(status);
    for (struct column_fill *fill = share->fills; fill < share->fills + share->fill_count; fill++) {
        share->load->columns[fill->field - share->plan->fields] = fill->column;
        fill->column = NULL;
    }
    return ST_OK;
}

status_t batch_load(const struct batch_plan *plan, struct batch_load *load, struct buffer *scratch) {
    for (size_t i = 0; i < plan->field_count; i++) {
        if (load->columns[i] || !is_first_of_dataset(plan, i))
            continue;
        struct share share = {.plan = plan, .load = load, .dataset = plan->fields[i].dataset};
        TRY(share_init(&share));
        status_t status = load_share(&share, scratch);
        pad_flush();
        share_reset(&share);
        free(share.fills);
        TRY(status);
    }
    return ST_OK;
}

void batch_advise(const struct batch_plan *plan, const pc_query *queries, size_t count) {
    for (size_t i = 0; i < plan->field_count; i++) {
        struct direct_reader reader =
            is_first_of_dataset(plan, i) ? reader_for(plan->fields[i].dataset) : (struct direct_reader){0};
        reader.ahead = queries;
        reader.ahead_count = count;
        if (reader.direct)
            direct_advise(&reader);
        direct_release(reader.direct);
    }
}
