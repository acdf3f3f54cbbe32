/* The names of what a remote holds. docs/internals/storage.md has the formats. */
#pragma once

#include "bytes.h"

enum { REMOTE_FORMAT = 2 };

#define FOLDER_NAMES "names"
#define FOLDER_LOG "log"
#define FOLDER_DATA "data"
#define FOLDER_INCOMING "incoming"

/* A shard or an index, which never changes once it is written. */
struct object {
    uint64_t tag;      /* random */
    uint64_t checksum; /* of an index, or of a shard's footer */
    uint64_t size;
};

/* Records, and behind them a footer. */
struct shard_object {
    struct object object;
    uint32_t footer_at, records;
};

/* Never 0, and fit for a JSON integer. */
uint64_t object_new_tag(void);
/* For qsort(), of anything that starts with a tag. */
int object_compare_tags(const void *first, const void *second);
