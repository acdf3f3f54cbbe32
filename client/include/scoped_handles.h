/* The library's handles as variables that are freed at the end of their block. */
#pragma once

#include "phonocache.h"
#include "scoped.h"

static inline void scoped_key_list_free(pc_key_list **keys) {
    pc_key_list_free(*keys);
}

static inline void scoped_dataset_free(pc_dataset **dataset) {
    pc_dataset_free(*dataset);
}

#define SCOPED_KEY_LIST SCOPED(scoped_key_list_free) pc_key_list
#define SCOPED_DATASET SCOPED(scoped_dataset_free) pc_dataset
