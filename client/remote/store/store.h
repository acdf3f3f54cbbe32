/* Reads, writes and lists the objects of a store of either kind. */
#pragma once

#include "store_type.h"

/* Finds the type, and gives the URL in its one spelling, for the caller to free. */
MUST_CHECK status_t store_parse(const char *given, const struct store_type **type, char **url);

/* A file in memory with these contents. */
MUST_CHECK status_t store_scratch(struct slice contents, int *fd);
MUST_CHECK status_t store_get(const struct store *store, const char *name, uint64_t offset, uint64_t size,
                              int fd);
/* Appends an object or a range of one. ST_CORRUPT if a range comes short, or an object is larger than any of
 * ours. */
MUST_CHECK status_t store_read(const struct store *store, const char *name, uint64_t offset, uint64_t size,
                               struct buffer *out);
MUST_CHECK status_t store_write(const struct store *store, const char *name, struct slice contents,
                                bool only_if_absent);

/* Fills `listing` with a `struct listed` for each, in the order of names. */
MUST_CHECK status_t store_list(const struct store *store, const char *folder, const char *prefix,
                               bool only_first, struct buffer *listing);

/* During an outage, gives the store a moment to show that it is over, so that a new job does not begin with
 * old news. Only an interruption comes back. */
MUST_CHECK status_t store_probe(struct store store);
