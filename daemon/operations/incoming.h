/* Checks the records that a client sends, before any of them is stored. */
#pragma once

#include "request.h"

/* Appends a `struct edit` for each record in the request's attachment, or fails if any is unfit.
 * For any thread. */
MUST_CHECK status_t incoming_check(const struct request *request, struct buffer *edits);

/* Whether checking is so quick that handing it to another thread would cost more. */
static inline bool incoming_is_small(const struct request *request) {
    return request->message->attachment.size <= 256 * KIB;
}
