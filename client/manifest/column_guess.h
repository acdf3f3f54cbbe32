/* Tells from their contents what the columns of a manifest without a header are. */
#pragma once

#include "table.h"

/* Sets the layout's width, roles and habits. A list from --columns is checked instead. Needs the layout's
   name and dialect. */
MUST_CHECK status_t column_guess(struct table_layout *layout, struct table_sample sample);
