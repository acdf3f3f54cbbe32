/* Works out, from its first rows, how a manifest of cells is laid out. */
#pragma once

#include "row_reader.h"
#include "table.h"

/* `row` is room to split rows in. The caller releases the layout's storage, even if this fails. */
MUST_CHECK status_t table_layout_init(struct table_layout *layout, struct row_source source,
                                      struct split_row *row);
void table_layout_describe(const struct table_layout *layout, struct buffer *out);
