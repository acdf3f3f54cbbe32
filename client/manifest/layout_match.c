#include "layout_match.h"

#include "separator.h"

static bool has_own_dialect(const struct layout *layout) {
    return layout && (layout->dialect.separator || layout->dialect.form);
}

status_t layout_dialect(const struct layout *layout, struct table_sample sample, struct dialect *dialect) {
    if (!has_own_dialect(layout))
        return separator_detect(sample, dialect);
    *dialect = layout->dialect;
    return ST_OK;
}

static size_t width_of(const struct layout *layout) {
    size_t width = 1;
    for (const char *at = layout->columns; *at; at++)
        width += *at == ',';
    return width;
}

/* More than half of the rows have to fit, so that a few broken ones are reported and do not change the
 * layout. A key counts once: where the first cells repeat, they are no keys, and the line was cut in a wrong
 * place. */
static bool fits(const struct layout *layout, struct table_sample sample, struct dialect dialect) {
    const struct split_row *row = sample.row;
    size_t width = width_of(layout);
    if (sample.choice->listed_count && sample.choice->listed_count != width)
        return false;
    json_t *seen = json_object();
    size_t rows = 0;
    size_t fitting = 0;
    for (; rows < SAMPLE_ROWS && table_sample_next(&sample, dialect); rows++) {
        if (row->problem || row->count < width || row->used > width || !layout->fits_row(row))
            continue;
        json_t *first = json_object_getn(seen, (const char *)row->cells[0].data, row->cells[0].size);
        json_t *line = json_stringn_nocheck((const char *)row->raw.data, row->raw.size);
        fitting += !first || json_equal(first, line) || !has_own_dialect(layout);
        json_object_setn_new_nocheck(seen, (const char *)row->cells[0].data, row->cells[0].size, line);
    }
    json_decref(seen);
    return fitting * 2 > rows;
}

/* Release 0.1.0 read a file with tabs as a table, whose key need not come first. */
static bool may_have(const struct layout *layout, struct dialect detected) {
    if (has_own_dialect(layout))
        return layout->dialect.form || detected.separator != '\t';
    return detected.separator != SEPARATOR_NONE && detected.separator != SEPARATOR_SPACE;
}

status_t layout_match(struct table_sample sample, const struct layout **found) {
    *found = NULL;
    struct dialect detected;
    if (separator_detect(sample, &detected) != ST_OK)
        detected = (struct dialect){0};
    if (detected.separator && detected.separator != SEPARATOR_SPACE && separator_has_header(sample, detected))
        return ST_OK;
    for (const struct layout *layout = layouts; layout->name && !*found; layout++)
        if (layout->fits_row && may_have(layout, detected) &&
            fits(layout, sample, has_own_dialect(layout) ? layout->dialect : detected))
            *found = layout;
    if (*found || detected.separator || !fits(&doubtful_wav_scp, sample, doubtful_wav_scp.dialect))
        return ST_OK;
    return fail(ST_BAD_VALUE,
                "each line could be a key and a path, or one path with a space; pass --layout wav.scp "
                "for the first, or --columns key for the second");
}
