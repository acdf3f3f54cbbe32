#include "trace.h"

enum { AT_NAME_SIZE = 1, AT_DIGEST = 3, AT_NAME = 11 };

void trace_append(struct buffer *trace, struct trace_entry entry) {
    uint8_t *start = buffer_extend(trace, AT_NAME + entry.name.size);
    if (!start)
        return;
    start[0] = entry.kind;
    store_le(start + AT_NAME_SIZE, entry.name.size, 2);
    store_le(start + AT_DIGEST, entry.digest, 8);
    slice_copy(start + AT_NAME, entry.name);
}

bool trace_next(struct slice *rest, struct trace_entry *entry) {
    if (rest->size == 0 || rest->data[0] == 0)
        return false;
    size_t size = rest->size < AT_NAME ? SIZE_MAX : AT_NAME + load_le(rest->data + AT_NAME_SIZE, 2);
    if (size > rest->size)
        *entry = (struct trace_entry){.kind = TRACE_UNKNOWN};
    else
        *entry = (struct trace_entry){rest->data[0], slice_of(rest->data + AT_NAME, size - AT_NAME),
                                      load_le(rest->data + AT_DIGEST, 8)};
    *rest = slice_after(*rest, smaller(size, rest->size));
    return true;
}

bool trace_find(struct slice trace, enum trace_kind kind, struct trace_entry *entry) {
    while (trace_next(&trace, entry))
        if (entry->kind == kind)
            return true;
    return false;
}

struct slice trace_entries(struct slice trace) {
    struct slice rest = trace;
    for (struct trace_entry entry; trace_next(&rest, &entry);)
        continue;
    return slice_of(trace.data, trace.size - rest.size);
}

const char *trace_noun(unsigned kind) {
    static const char *const nouns[] = {
#define X(constant, code, noun) [code] = (noun),
        TRACE_KINDS(X)
#undef X
    };
    return nouns[kind > 0 && kind < COUNT_OF(nouns) ? kind : TRACE_UNKNOWN];
}
