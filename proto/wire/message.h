/* Frames and the messages in them. */
#pragma once

#include "bounds.h"
#include "bytes.h"
#include "operations.h"

struct slices {
    const struct slice *items;
    size_t count;
};

typedef uint64_t field_UINT;
typedef bool field_BOOL;
typedef struct slice field_TEXT, field_BINARY;
typedef struct slices field_TEXTS, field_BINARIES;

/* A request or a reply. Everything in it is borrowed. */
struct message {
#define X(name, type) field_##type name;
    MESSAGE_FIELDS(X)
#undef X
    struct slice attachment;
};

enum { FRAME_PREFIX_SIZE = 16 };

/* A received frame. It owns `body`, into which `message` points once decoded. */
struct frame {
    uint8_t *body;
    size_t message_size;
    size_t attachment_size;
    struct message message;
    struct slice *items; /* of its lists */
    size_t item_count;
};

static inline size_t frame_body_size(const struct frame *frame) {
    return frame->message_size + frame->attachment_size;
}

/* Appends the prefix and the message. The caller sends the attachment after them. */
MUST_CHECK status_t frame_encode(struct buffer *out, const struct message *message);

/* Starts `frame` from its prefix, refusing sizes past the limits. The caller allocates and fills `body`. */
MUST_CHECK status_t frame_init(struct frame *frame, const uint8_t prefix[FRAME_PREFIX_SIZE],
                               size_t max_attachment);
MUST_CHECK status_t frame_decode(struct frame *frame);
void frame_fini(struct frame *frame);

/* The source that a request names for its key number `index`; empty if none. */
static inline struct slice message_source(const struct message *message, size_t index) {
    return index < message->sources.count ? message->sources.items[index] : NO_SLICE;
}
