#include "outgoing.h"

#include "coding.h"
#include "encode.h"
#include "following.h"
#include "rounding.h"
#include "usefulness.h"

status_t outgoing_encode(pc_dataset *dataset, struct buffer *out, pc_query query, struct slice trace,
                         const pc_value *value, bool *rounded) {
    size_t start = out->size;
    status_t status = record_encode(out, query, trace, value, outgoing_limit(dataset));
    if (status == ST_OK && ((status = usefulness_check(value, &dataset->options)) != ST_OK ||
                            (status = rounding_check(value, tolerance_of(dataset))) != ST_OK))
        out->size = start;
    bool moved = status == ST_OK && coding_round(out->data + start, tolerance_of(dataset));
    if (rounded)
        *rounded = moved;
    return dataset_blame(dataset, status == ST_BAD_ARGUMENT ? NO_SLICE : slice_of_bytes(query.key), status);
}

status_t outgoing_compress(const pc_dataset *dataset, struct buffer *out, size_t start) {
    const json_t *tolerance = tolerance_of(dataset);
    status_t status = dataset->options.compress || tolerance ? coding_compress(out, start, tolerance) : ST_OK;
    if (status != ST_OK)
        out->size = start;
    return status;
}

status_t outgoing_send(pc_dataset *dataset, struct channel *channel, struct call *call) {
    dataset_address(dataset, &call->request);
    call->request.no_reply = channel && channel->may_fill_silently &&
                             call->request.micros <= MAX_SILENT_FILL_MICROS &&
                             call->request.attachment.size <= MAX_SILENT_FILL_BYTES;
    status_t status =
        channel ? cache_call_on(dataset->cache, channel, call) : dataset_call_to_store(dataset, call);
    answer_fini(&call->answer);
    return status;
}
