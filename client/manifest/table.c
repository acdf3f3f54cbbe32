#include "table.h"

const char separators[] = {'|', '\t', ';', ','};

bool separator_declared(struct slice line, char *separator) {
    if (line.size >= 2 && line.data[0] == '"' && line.data[line.size - 1] == '"')
        line = slice_of(line.data + 1, line.size - 2);
    if (line.size < 4 || line.size > 5 || strncasecmp((const char *)line.data, "sep=", 4) != 0)
        return false;
    /* Trimming took the tab. */
    *separator = (char)(line.size == 4 ? '\t' : line.data[4]);
    return memchr(separators, *separator, sizeof separators) != NULL;
}

bool table_sample_next(struct table_sample *sample, struct dialect dialect) {
    while (sample->start.lines_read <= MAX_IDLE_LINES &&
           splitter_row(&sample->start, dialect, sample->row) == ST_OK)
        if (!splitter_is_blank(sample->row, dialect) &&
            !((dialect.separator || dialect.form) && separator_declared(sample->row->raw, &(char){0})))
            return true;
    return false;
}
