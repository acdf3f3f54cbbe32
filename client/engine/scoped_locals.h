/* Locals that are released as their scope ends, so that a function can return early. */
#pragma once

#include <stdlib.h>

#include "bytes.h"
#include "phonocache.h"

#define RELEASED_BY(function) __attribute__((cleanup(function)))

static inline void release_text(char **text) {
    free(*text);
}

static inline void release_keys(pc_key_list **keys) {
    pc_key_list_free(*keys);
}

static inline void release_dataset(pc_dataset **dataset) {
    pc_dataset_free(*dataset);
}

#define SCOPED_TEXT RELEASED_BY(release_text) char
#define SCOPED_KEYS RELEASED_BY(release_keys) pc_key_list
#define SCOPED_DATASET RELEASED_BY(release_dataset) pc_dataset
