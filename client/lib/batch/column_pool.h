/* The columns of one field. Fresh pages cost about as much as the read that fills them, so memory is used
 * again. */
#pragma once

#include "phonocache.h"

struct column_pool;

/* It keeps up to `spare` freed columns. NULL without memory. */
struct column_pool *column_pool_new(size_t spare);
/* Columns that are still in use outlast it. */
void column_pool_free(struct column_pool *pool);

/* A column with a shape and `size` bytes of data: in `room` if that is large enough. `*notes` gets memory for
 * its lengths and the like. NULL without memory. */
pc_column *column_new(struct column_pool *pool, size_t size, pc_room room, size_t notes_size, void **notes);
