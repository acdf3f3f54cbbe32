/* A trace: what a record was computed from, as entries in its head. See docs/internals/storage.md. */
#pragma once

#include "bytes.h"

/* Constant, code, and what a message calls it. Codes are permanent. */
#define TRACE_KINDS(X) \
    X(CODE, 1, "code") \
    X(FOUNDATION, 2, "numeric foundation") \
    X(ROW, 3, "row") \
    X(FILE, 4, "file") \
    X(ASKED, 5, "file") \
    X(FOLDER, 6, "folder") \
    X(LINK, 7, "link") \
    X(VARIABLE, 8, "variable") \
    X(PROGRAM, 9, "program") \
    X(RECORD, 10, "record") \
    X(ASKED_RECORD, 11, "record") \
    X(DATASET, 12, "dataset") \
    X(CALL, 13, "call") \
    X(VALUE, 14, "value") \
    X(UNKNOWN, 15, "input") \
    X(BUILT, 16, "build")

enum trace_kind {
#define X(constant, code, noun) TRACE_##constant = (code),
    TRACE_KINDS(X)
#undef X
};

enum { MAX_TRACE_NAME_SIZE = 0xffff };

struct trace_entry {
    uint8_t kind;
    struct slice name;
    uint64_t digest;
};

/* The name has at most MAX_TRACE_NAME_SIZE bytes. */
void trace_append(struct buffer *trace, struct trace_entry entry);

/* Takes the first entry off `rest`. False at the end. Bytes that are no whole entry give one of
 * TRACE_UNKNOWN, which never holds. */
bool trace_next(struct slice *rest, struct trace_entry *entry);
/* The first entry of this kind. */
bool trace_find(struct slice trace, enum trace_kind kind, struct trace_entry *entry);
/* Without the zeros that fill it up, so that more entries can follow. */
struct slice trace_entries(struct slice trace);

const char *trace_noun(unsigned kind);
