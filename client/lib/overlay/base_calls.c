#include "base_calls.h"

bool request_reads_records(const struct message *request) {
    uint64_t op = request->op;
    return op == OP_GET || op == OP_KEYS || op == OP_OPEN || op == OP_SNAPSHOT;
}

static bool changes_records(uint64_t op) {
    return op == OP_FILL || op == OP_PUT || op == OP_DELETE || op == OP_UNMARK || op == OP_OUTDATE ||
           op == OP_REBASE;
}

bool request_concerns_base(const struct message *request) {
    return request_reads_records(request) || changes_records(request->op) || request->op == OP_ACQUIRE ||
           request->op == OP_MARKS;
}

void dataset_address(const pc_dataset *dataset, struct message *request) {
    dataset_name_in(dataset, request);
    const struct tracker *tracker = dataset->tracker;
    request->has_remote =
        request->op == OP_UNMARK || ((tracker || dataset->has_fixed_base) && request_concerns_base(request));
    if (request->has_remote) {
        struct base expected = tracker ? tracker_expected(tracker) : dataset->fixed_base;
        request->base = expected.version;
        request->seen = expected.seen;
    }
}

status_t dataset_send(pc_dataset *dataset, struct call *call) {
    dataset_address(dataset, &call->request);
    /* A write waits only so long for a copy of its records to end, so that the daemon is not silent. */
    bool is_write = call->request.op == OP_COMPRESS || changes_records(call->request.op);
    status_t status;
    do
        status = cache_call(dataset->cache, call);
    while (status == ST_BUSY && is_write);
    return status;
}

status_t base_call(pc_dataset *local, struct call *call) {
    status_t status = dataset_send(local, call);
    if (status != ST_STALE)
        return status;
    status = tracker_explain(NULL);
    return request_reads_records(&call->request) ? ST_NO_DATASET : status;
}

status_t base_move(pc_dataset *local, struct base to, struct message request) {
    request.op = OP_REBASE;
    request.new_base = to.version;
    request.new_seen = to.seen;
    request.shared = local->options.shared;
    request.config = slice_of_text(local->config);
    SCOPED_CALL call = {.request = request};
    return base_call(local, &call);
}

status_t base_mark_all(pc_dataset *local, enum mark_kind kind, bool is_forced) {
    SCOPED_CALL call = {
        .request = {.op = OP_UNMARK, .marks = slice_of(&(uint8_t){kind}, 1), .all = is_forced}};
    return base_call(local, &call);
}
