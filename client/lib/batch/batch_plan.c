#include "batch_plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "public.h"
#include "record.h"

static status_t check_shaping(const pc_shaping *shaping, uint64_t crop) {
    if (shaping->dtype && !pc_dtype_size(shaping->dtype))
        return fail(ST_BAD_ARGUMENT, "there is no dtype %u", shaping->dtype);
    if (larger(larger(shaping->hop, crop), larger(shaping->length, shaping->multiple_of)) > INT32_MAX)
        return fail(ST_BAD_ARGUMENT, "crop, hop, length and multiple_of can be at most %d", INT32_MAX);
    if (shaping->multiple_of && shaping->length % shaping->multiple_of)
        return fail(ST_BAD_ARGUMENT, "length=%" PRIu64 " does not go with multiple_of=%" PRIu64,
                    shaping->length, shaping->multiple_of);
    if (crop && shaping->hop > crop)
        return fail(ST_BAD_ARGUMENT, "crop=%" PRIu64 " is shorter than one step of a field with hop=%" PRIu64,
                    crop, shaping->hop);
    return ST_OK;
}

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

static status_t settle_crop_unit(struct batch_plan *plan) {
    for (const pc_shaping *shaping = plan->shapings; shaping < plan->shapings + plan->field_count;
         shaping++) {
        TRY(check_shaping(shaping, plan->crop));
        if (!plan->crop || !shaping->hop)
            continue;
        uint64_t unit = larger(plan->crop_unit, 1);
        plan->crop_unit = unit / greatest_common_divisor(unit, shaping->hop) * shaping->hop;
        if (plan->crop_unit > INT32_MAX)
            return fail(ST_BAD_ARGUMENT,
                        "the fields' hops have no common multiple at which a crop could start");
    }
    return plan->crop && !plan->crop_unit ? fail(ST_BAD_ARGUMENT, "crop needs a field that has a hop")
                                          : ST_OK;
}

static size_t find_source(struct batch_plan *plan, const pc_field *field) {
    size_t index = 0;
    while (index < plan->source_count && plan->sources[index].dataset != field->dataset)
        index++;
    plan->source_count = larger(plan->source_count, index + 1);
    plan->sources[index].dataset = field->dataset;
    if (field->fallback)
        plan->sources[index].with_fallback = field;
    return index;
}

status_t batch_plan_init(struct batch_plan *plan, const pc_field *fields, size_t field_count,
                         const pc_reader_options *options, size_t spare) {
    *plan = (struct batch_plan){.corpus_count = larger(options->corpus_count, 1), .crop = options->crop};
    size_t all = field_count * plan->corpus_count;
    if (!(plan->fields = calloc(all, sizeof *fields + sizeof(size_t) + sizeof(struct batch_source) +
                                         sizeof(pc_shaping) + sizeof(void *))))
        return fail_memory();
    plan->source_of = (size_t *)(plan->fields + all);
    plan->sources = (struct batch_source *)(plan->source_of + all);
    plan->shapings = (pc_shaping *)(plan->sources + all);
    plan->pools = (struct column_pool **)(plan->shapings + all);
    memcpy(plan->fields, fields, all * sizeof *fields);
    if (options->shapings)
        memcpy(plan->shapings, options->shapings, field_count * sizeof(pc_shaping));
    for (size_t i = 0; i < all; i++)
        plan->source_of[i] = find_source(plan, &plan->fields[i]);
    for (; plan->field_count < field_count; plan->field_count++)
        if (!(plan->pools[plan->field_count] = column_pool_new(spare)))
            return fail_memory();
    return settle_crop_unit(plan);
}

void batch_plan_fini(struct batch_plan *plan) {
    for (size_t i = 0; i < plan->field_count; i++)
        column_pool_free(plan->pools[i]);
    free(plan->fields);
}

static const pc_bytes *other_keys(const pc_request *request, size_t field) {
    return request->other_keys ? request->other_keys[field] : NULL;
}

static status_t measure_keys(const pc_bytes *keys, size_t count, size_t *size) {
    for (size_t row = 0; keys && row < count; *size += keys[row++].size)
        TRY(record_check_key(slice_of_bytes(keys[row])));
    return ST_OK;
}

static status_t check_request(const struct batch_plan *plan, const pc_request *request, size_t *key_bytes) {
    if (request->count == 0 || !request->keys)
        return fail(ST_BAD_ARGUMENT, "a batch needs at least one key");
    for (size_t row = 0; request->corpora && row < request->count; row++)
        if (request->corpora[row] >= plan->corpus_count)
            return fail(ST_BAD_ARGUMENT, "there is no corpus %" PRIu32 " among %zu", request->corpora[row],
                        plan->corpus_count);
    TRY(measure_keys(request->keys, request->count, key_bytes));
    for (size_t field = 0; field < plan->field_count; field++)
        TRY(measure_keys(other_keys(request, field), request->count, key_bytes));
    return ST_OK;
}

static pc_bytes keep_key(uint8_t **room, pc_bytes key) {
    pc_bytes kept = {*room, key.size};
    *room = slice_copy(*room, slice_of_bytes(key));
    return kept;
}

/* Numbers each cell's query within its source, and counts each source's in `starts`, one place further on.
 * `own` has room for each source. */
static void number_queries(const struct batch_plan *plan, const pc_request *request, struct batch *batch,
                           size_t *own) {
    for (size_t row = 0; row < batch->count; row++) {
        memset(own, 0xff, plan->source_count * sizeof *own);
        for (size_t field = 0; field < plan->field_count; field++) {
            size_t source = plan->source_of[batch_field_at(plan, batch, field, row)];
            bool is_own = !other_keys(request, field);
            size_t query = is_own && own[source] != NO_CELL ? own[source] : batch->starts[source + 1]++;
            own[source] = is_own ? query : own[source];
            batch->query_of[field * batch->count + row] = query;
        }
    }
}

static void list_queries(const struct batch_plan *plan, const pc_request *request, struct batch *batch,
                         uint8_t *key_room) {
    for (size_t source = 0; source < plan->source_count; source++)
        batch->starts[source + 1] += batch->starts[source];
    memset(batch->first_cell, 0xff, batch->starts[plan->source_count] * sizeof(size_t));
    for (size_t row = 0; row < batch->count; row++) {
        pc_bytes key = keep_key(&key_room, request->keys[row]);
        for (size_t field = 0; field < plan->field_count; field++) {
            size_t cell = field * batch->count + row;
            size_t query = batch->query_of[cell] +=
                batch->starts[plan->source_of[batch_field_at(plan, batch, field, row)]];
            const pc_bytes *others = other_keys(request, field);
            batch->queries[query].key = others ? keep_key(&key_room, others[row]) : key;
            batch->next_cell[cell] = batch->first_cell[query];
            batch->first_cell[query] = cell;
        }
    }
}

status_t batch_new(const struct batch_plan *plan, const pc_request *request, struct batch **batch) {
    size_t key_bytes = 0;
    TRY(check_request(plan, request, &key_bytes));
    size_t fields = plan->field_count;
    size_t cells = fields * request->count;
    struct batch *made = *batch = calloc(1, sizeof *made + fields * (sizeof(pc_room) + sizeof(void *)) +
                                                cells * (sizeof(pc_query) + 3 * sizeof(size_t)) +
                                                (2 * plan->source_count + 1) * sizeof(size_t) +
                                                request->count * sizeof(uint32_t) + key_bytes);
    if (!made)
        return fail_memory();
    *made = (struct batch){.count = request->count, .seed = request->seed, .rooms = (pc_room *)(made + 1)};
    made->columns = (pc_column **)(made->rooms + fields);
    made->queries = (pc_query *)(made->columns + fields);
    made->query_of = (size_t *)(made->queries + cells);
    made->first_cell = made->query_of + cells;
    made->next_cell = made->first_cell + cells;
    made->starts = made->next_cell + cells;
    size_t *own = made->starts + plan->source_count + 1;
    made->corpora = (uint32_t *)(own + plan->source_count);
    if (request->rooms)
        memcpy(made->rooms, request->rooms, fields * sizeof(pc_room));
    if (request->corpora)
        memcpy(made->corpora, request->corpora, made->count * sizeof(uint32_t));
    number_queries(plan, request, made, own);
    list_queries(plan, request, made, (uint8_t *)(made->corpora + made->count));
    return ST_OK;
}

void batch_drop_columns(const struct batch_plan *plan, struct batch *batch) {
    for (size_t i = 0; i < plan->field_count; i++) {
        pc_column_free(batch->columns[i]);
        batch->columns[i] = NULL;
    }
}

void batch_free(const struct batch_plan *plan, struct batch *batch) {
    batch_drop_columns(plan, batch);
    free(batch);
}
