#include "outgoing.h"

#include "coding.h"
#include "encode.h"
#include "usefulness.h"

status_t outgoing_encode(pc_dataset *dataset, struct buffer *out, pc_query query, struct slice trace,
                         const pc_value *value, bool *rounded) {
    size_t start = out->size;
    status_t status = record_encode(out, query, trace, value, outgoing_limit(dataset));
    if (status == ST_OK && (status = usefulness_check(value, &dataset->options)) != ST_OK)
        out->size = start;
    bool moved = status == ST_OK && coding_round(out->data + start, pc_dataset_tolerance(dataset));
    if (rounded)
        *rounded = moved;
    return dataset_blame(dataset, status == ST_BAD_ARGUMENT ? NO_SLICE : slice_of_bytes(query.key), status);
}

status_t outgoing_compress(const pc_dataset *dataset, struct buffer *out, size_t start) {
    double tolerance = pc_dataset_tolerance(dataset);
    status_t status =
        dataset->options.compress || tolerance > 0 ? coding_compress(out, start, tolerance) : ST_OK;
    if (status != ST_OK)
        out->size = start;
    return status;
}

static status_t send_once(pc_dataset *dataset, struct channel *channel, struct call *call) {
    if (!channel)
        return dataset_call_to_store(dataset, call);
    dataset_address(dataset, &call->request);
    return cache_call_on(dataset->cache, channel, call);
}

/* Small records may have been large ones, so a request ends where a batch would. */
static status_t send_plain(pc_dataset *dataset, struct channel *channel, struct call *call) {
    struct slice rest = call->request.attachment;
    struct buffer plain = {0};
    status_t status = ST_OK;
    call->request.format = 0;
    for (struct record record; status == ST_OK && record_locate(rest, &record);) {
        status = coding_append_plain(&plain, &record, dataset->identity.seed);
        rest = slice_after(rest, record_size(&record));
        if (status != ST_OK || (rest.size && plain.size < BATCH_BYTES))
            continue;
        call->request.attachment = buffer_slice(&plain);
        status = send_once(dataset, channel, call);
        call->request.micros = plain.size = 0;
    }
    buffer_fini(&plain);
    return status;
}

status_t outgoing_send(pc_dataset *dataset, struct channel *channel, struct call *call) {
    struct slice rest = call->request.attachment;
    for (struct record record; record_locate(rest, &record); rest = slice_after(rest, record_size(&record)))
        call->request.format = record.is_coded ? FORMAT_CODED : call->request.format;
    status_t status = send_once(dataset, channel, call);
    if (status == ST_UNSUPPORTED && call->request.format) {
        if (!atomic_exchange(&dataset->cache->warned_plain, true))
            cache_log(dataset->cache, "storing values uncompressed: %s", failure_text());
        status = send_plain(dataset, channel, call);
    }
    answer_fini(&call->answer);
    return status;
}
