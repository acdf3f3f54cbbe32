/* Tells which of the lines above a header are titles, and which are rows of a file that was joined to it. */
#pragma once

#include "table_layout.h"

/* Fills layout->above, and adds a note for each title. Needs the header's line, the width and the roles. */
void titles_find(struct table_layout *layout, struct table_sample sample, struct buffer *notes);
