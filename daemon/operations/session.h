/* A connection as the core sees it: frames go in, and replies come out. */
#pragma once

#include "core.h"

/* It handles one request at a time. */
struct session;

struct session *session_new(struct core *core, struct peer *peer);
/* Takes over a received frame. Exactly one reply follows, now or later, which may be silent. */
void session_handle(struct session *session, struct frame *frame);
/* Sends this thread's failure as a last reply, when no request is in progress. */
void session_refuse(struct session *session, status_t status);
/* For when the client is gone and no request is in progress. */
void session_free(struct session *session);
