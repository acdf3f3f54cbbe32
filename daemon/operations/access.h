/* From a request to the generation that it names, if its client may have it. */
#pragma once

#include "request.h"

/* Refuses another user's remembered file digests. */
MUST_CHECK status_t access_check_name(const struct request *request);

/* Refuses all but root and the daemon's own user. `action` completes "may". */
MUST_CHECK status_t access_as_operator(const struct request *request, const char *action);

/* Each sets request->generation to that of the variant which the request names. */
MUST_CHECK status_t access_to_read(struct request *request);
/* Creates the variant if the request has its config. */
MUST_CHECK status_t access_to_store(struct request *request);
MUST_CHECK status_t access_to_change(struct request *request);

MUST_CHECK status_t access_check_keys(const struct request *request);

/* ST_STALE if the request expects another base than the variant has. The calls above include it. */
MUST_CHECK status_t access_check_base(const struct request *request, const struct variant *variant);
