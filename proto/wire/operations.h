/* The wire protocol's vocabulary, declared once for the codec, the daemon's dispatch and the client.
 * docs/internals/protocol.md gives the meanings, and a test holds it to these tables. */
#pragma once

#include <stdint.h>

enum { PROTOCOL_VERSION = 2 };

/* Constant, code, handler. Codes are permanent. */
#define OPERATIONS(X) \
    X(HELLO, 1, hello) \
    X(OPEN, 2, open) \
    X(GET, 3, get) \
    X(PUT, 4, put) \
    X(DELETE, 5, delete) \
    X(KEYS, 6, keys) \
    X(FLUSH, 7, flush) \
    X(STATUS, 8, status) \
    X(STOP, 9, stop) \
    X(REPORT, 10, report) \
    X(ACQUIRE, 11, acquire) \
    X(FILL, 12, fill) \
    X(DRAFT, 13, draft) \
    X(SWAP, 14, swap) \
    X(ANNOTATE, 15, annotate) \
    X(VERIFY, 16, verify) \
    X(SNAPSHOT, 17, snapshot) \
    X(CONFIGURE, 18, configure) \
    X(COMPRESS, 19, compress) \
    X(DESCRIBE, 20, describe) \
    X(EVIDENCE, 21, evidence) \
    X(LOCK, 22, lock) \
    X(UNLOCK, 23, unlock) \
    X(PIECE, 24, piece) \
    X(MARKS, 25, marks) \
    X(UNMARK, 26, unmark) \
    X(OUTDATE, 27, outdate) \
    X(REBASE, 28, rebase)

enum operation {
#define X(constant, code, handler) OP_##constant = (code),
    OPERATIONS(X)
#undef X
};

/* Every field that a message can have. One that is absent is zero, false or empty; an unknown one is
 * ignored, which is how later versions add to a message. */
#define MESSAGE_FIELDS(X) \
    X(id, UINT) \
    X(op, UINT) \
    X(status, UINT) \
    X(error, TEXT) \
    X(version, UINT) \
    X(software, TEXT) \
    X(pid, UINT) \
    X(max_value, UINT) \
    X(name, TEXT) \
    X(fingerprint, TEXT) \
    X(config, TEXT) \
    X(shared, BOOL) \
    X(direct, BOOL) \
    X(all, BOOL) \
    X(generation, UINT) \
    X(count, UINT) \
    X(keys, TEXTS) \
    X(sources, BINARIES) \
    X(part, UINT) \
    X(blocks, BINARY) \
    X(outcomes, BINARY) \
    X(cursor, BINARY) \
    X(thread, UINT) \
    X(wait_ms, UINT) \
    X(lease_ms, UINT) \
    X(micros, UINT) \
    X(notice, TEXT) \
    X(resume, TEXT) \
    X(discard, BOOL) \
    X(note, TEXT) \
    X(if_empty, BOOL) \
    X(device, UINT) \
    X(inode, UINT) \
    X(uid, UINT) \
    X(release, BOOL) \
    X(inspect, BOOL) \
    X(setting, TEXT) \
    X(value, TEXT) \
    X(format, UINT) \
    X(replaces, BINARY) \
    X(round, UINT) \
    X(recomputable, BOOL) \
    X(transaction, UINT) \
    X(evidence, TEXT) \
    X(piece, UINT) \
    X(no_reply, BOOL) \
    X(has_remote, BOOL) \
    X(base, UINT) \
    X(seen, UINT) \
    X(new_base, UINT) \
    X(new_seen, UINT) \
    X(forget, BOOL) \
    X(marks, BINARY)

/* A FILL may have `no_reply` only with a result of at most this size, that took at most this long. */
enum { MAX_SILENT_FILL_BYTES = 65536, MAX_SILENT_FILL_MICROS = 1000 };

/* How much of each record a read returns. */
enum part {
    PART_WHOLE = 0,
    PART_HEAD = 1, /* the head, then the blocks that `blocks` names */
    PART_NONE = 2,
};

/* One byte per key in a reply's `outcomes`. */
enum outcome {
    OUTCOME_HIT = 0,
    OUTCOME_MISS = 1,
    OUTCOME_STALE = 2, /* there is a record, from another source or named in `replaces` */
    OUTCOME_CORRUPT = 3,
    OUTCOME_BUSY = 4, /* someone else has the lease */
};

/* What a variant's records lie on: a version of its remote, or 0 for none. None of them has been outdated by
 * a commit up to the number `seen`, unless it is an unpublished put. */
struct base {
    uint64_t version, seen;
};

/* A record that the remote has yet to get has a mark. That is its kind, and above it a number which tells it
 * from the key's later marks. */
enum mark_kind { MARK_NONE, MARK_PUT, MARK_RESULT, MARK_KINDS };

static inline uint64_t mark_new(enum mark_kind kind, uint64_t number) {
    return number << 2 | kind;
}

static inline enum mark_kind mark_kind(uint64_t mark) {
    return (enum mark_kind)((mark & 3) % MARK_KINDS);
}
