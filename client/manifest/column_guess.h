/* Tells from their contents what the columns of a manifest without a header are. */
#pragma once

#include "table_layout.h"

/* Sets the layout's width, roles and habits, and the speaker's column (or NO_COLUMN). A list from --columns
   is checked instead. Needs the layout's dialect. */
MUST_CHECK status_t column_guess(struct table_layout *layout, struct table_sample sample,
                                 struct buffer *notes, size_t *speaker);
