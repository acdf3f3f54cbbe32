/* Many keys in two allocations. */
#pragma once

#include "public.h"

/* So many keys of any length fit one message, and what goes with them fits the stack. */
enum { KEYS_AT_ONCE = 512 };

/* Starts zeroed. */
struct pc_key_list {
    struct buffer bytes;
    struct buffer ends; /* a size_t for each key */
};

void key_list_fini(pc_key_list *list);
#define SCOPED_KEYS SCOPED(key_list_fini) pc_key_list

/* As pc_key_list_add(), without a check of the key. */
MUST_CHECK status_t key_list_append(pc_key_list *list, struct slice key);
/* Into byte order, and each key once. */
MUST_CHECK status_t key_list_sort(pc_key_list *list);
/* Makes a query of each of at most `most` keys from `first` on, and gives their number. */
size_t key_list_queries(const pc_key_list *list, size_t first, size_t most, pc_query *queries);
