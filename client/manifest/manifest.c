#include "manifest.h"

#include <stdio.h>
#include <stdlib.h>

#include "bounds.h"
#include "decoder.h"
#include "json_items.h"
#include "row_reader.h"
#include "text.h"

/* A row of quoted lines may run to the limit before its last line is found to pass it. */
enum { LOOKAHEAD = 2 * MAX_LINE_SIZE + 8 };

struct manifest {
    struct quoted path;
    char *columns_option, *key_pattern;
    struct column_choice choice;
    struct decoder decoder;
    struct line_cursor cursor;
    const struct row_reader *reader;
    void *rows; /* its state */
    struct buffer layout, notes;
    struct failure text_refusal;
    char undecodable[256];
    size_t idle_lines; /* since the last good row */
    /* With --key. */
    struct buffer key;
    struct manifest_column columns[MAX_COLUMNS + 1];
    struct failure key_problem;
};

static status_t fail_at(const struct manifest *manifest, status_t status, size_t line) {
    if (line)
        return fail(status, "%s:%zu: %s", manifest->path.text, line, failure_text());
    return fail(status, "%s: %s", manifest->path.text, failure_text());
}

static status_t describe(struct manifest *manifest) {
    const struct decoder *decoder = &manifest->decoder;
    manifest->reader->describe(manifest->rows, &manifest->layout);
    if (manifest->key_pattern)
        buffer_printf(&manifest->layout, "; keys are made as %s", QUOTE_TEXT(manifest->key_pattern));
    if (decoder->converts)
        buffer_printf(&manifest->layout, "; encoding %s", decoder->encoding);
    buffer_append(&manifest->layout, "", 1);
    snprintf(
        manifest->undecodable, sizeof manifest->undecodable, "the row is not valid %s; %s", decoder->encoding,
        decoder->has_mark ? "save all of the file in one encoding (its byte order mark overrides --encoding)"
                          : "pass the file's --encoding, such as cp1252 or cp932, or save it as UTF-8");
    TRY(buffer_status(&manifest->notes));
    return buffer_status(&manifest->layout);
}

static status_t fail_idle(void) {
    return fail(ST_BAD_VALUE,
                "more than the limit of %d lines in a row are blank or bad; is this a manifest?",
                MAX_IDLE_LINES);
}

/* An endless line is refused as such, even after blank ones, and not as a file without a layout. */
static status_t check_first_line(struct line_cursor ahead, size_t *failed_line) {
    struct slice line = NO_SLICE;
    status_t status = ST_OK;
    while (status == ST_OK && !cell_trim(line).size)
        status = ahead.lines_read > MAX_IDLE_LINES ? fail_idle() : splitter_line(&ahead, &line);
    if (status == ST_OK || status == ST_MISS)
        return ST_OK;
    *failed_line = ahead.lines_read + 1;
    return status;
}

static status_t take_options(struct manifest *manifest, const struct manifest_options *options) {
    struct column_choice *choice = &manifest->choice;
    choice->text_optional = options->text_optional;
    choice->wants_phones = options->wants_phones;
    choice->omits_json = options->reads_object && !options->key;
    if ((options->key && !(manifest->key_pattern = strdup(options->key))) ||
        (options->columns && !(manifest->columns_option = strdup(options->columns))))
        return fail_memory();
    if (options->key) {
        const char *name = strchr(manifest->key_pattern, '{');
        const char *end = name ? strchr(name, '}') : NULL;
        if (!end || end == name + 1 || !utf8_valid(slice_of_text(options->key)))
            return fail(ST_BAD_ARGUMENT, "--key %s names no column; write it as in '{path}:{offset}'",
                        QUOTE_TEXT(options->key));
        choice->in_key = slice_of(name + 1, (size_t)(end - name - 1));
    }
    return options->columns ? column_choice_parse(choice, manifest->columns_option) : ST_OK;
}

static status_t start_reading(struct manifest *manifest, const char *path,
                              const struct manifest_options *options, size_t *failed_line) {
    struct row_source source = {
        .choice = &manifest->choice, .notes = &manifest->notes, .text_refusal = &manifest->text_refusal};
    TRY(take_options(manifest, options));
    if (options->layout)
        TRY(layout_by_name(options->layout, &source.layout));
    TRY(decoder_init(&manifest->decoder, path, options->encoding));
    struct slice text = buffer_slice(&manifest->decoder.text);
    TRY(decoder_fill(&manifest->decoder, &text, LOOKAHEAD));
    source.start = manifest->cursor = splitter_start(text);
    bool is_json = source.layout ? source.layout->is_json : json_items_detect(source.start);
    if (!is_json)
        TRY(check_first_line(source.start, failed_line));
    if (!is_json && !source.layout)
        TRY(json_items_check_not_wrapped(source.start));
    if (decoder_check_text(&manifest->decoder) != ST_OK)
        return fail(ST_BAD_VALUE, "%s; if it is a manifest, pass its --encoding", failure_text());
    manifest->reader = is_json ? &json_rows_reader : &table_rows_reader;
    if (!(manifest->rows = calloc(1, manifest->reader->state_size)))
        return fail_memory();
    TRY(manifest->reader->init(manifest->rows, source));
    if (manifest->text_refusal.code != ST_OK && !options->defers_text_check)
        return failure_restore(&manifest->text_refusal);
    return describe(manifest);
}

status_t manifest_new(const char *path, const struct manifest_options *options, struct manifest **manifest) {
    static const struct manifest_options defaults;
    *manifest = calloc(1, sizeof **manifest);
    if (!*manifest)
        return fail_memory();
    (*manifest)->path = text_quote(slice_of_text(path));
    size_t line = 0;
    status_t status = start_reading(*manifest, path, options ? options : &defaults, &line);
    return status == ST_OK ? ST_OK : fail_at(*manifest, status, line);
}

const char *manifest_layout(const struct manifest *manifest) {
    return (const char *)manifest->layout.data;
}

struct slice manifest_notes(const struct manifest *manifest) {
    return buffer_slice(&manifest->notes);
}

bool manifest_has_text(const struct manifest *manifest) {
    return manifest->reader->has_text(manifest->rows);
}

status_t manifest_check_text(const struct manifest *manifest) {
    if (manifest->text_refusal.code == ST_OK)
        return ST_OK;
    return fail_at(manifest, failure_restore(&manifest->text_refusal), 0);
}

static const char *check_value(const struct manifest *manifest, struct slice value) {
    if (!cell_is_ascii(value) && !utf8_valid(value))
        return manifest->undecodable;
    if (value.size && memchr(value.data, 0, value.size))
        return "the row holds a zero byte; remove it, or save all of the file in one encoding";
    return NULL;
}

/* The key that the file gives stays at hand, as the column raw_key. */
static status_t make_key(struct manifest *manifest, struct manifest_row *row) {
    manifest->key.size = 0;
    status_t status =
        row->problem ? ST_OK : manifest_row_expand(row, "--key", manifest->key_pattern, true, &manifest->key);
    if (status == ST_BAD_VALUE) {
        failure_save(&manifest->key_problem, status);
        row->problem = manifest->key_problem.text;
    }
    memcpy(manifest->columns, row->columns, row->column_count * sizeof *row->columns);
    manifest->columns[row->column_count++] =
        (struct manifest_column){slice_of_text("raw_key"), row->key, false};
    row->columns = manifest->columns;
    row->key = row->problem ? NO_SLICE : cell_trim(buffer_slice(&manifest->key));
    return status == ST_BAD_VALUE ? ST_OK : status;
}

static void check_row(const struct manifest *manifest, struct manifest_row *row) {
    for (size_t i = 0; !row->problem && i < row->column_count; i++)
        row->problem = check_value(manifest, row->columns[i].value);
    if (!row->problem && row->object && !(row->problem = check_value(manifest, row->key)))
        row->problem = check_value(manifest, row->text);
    if (!row->problem && row->text.size && memmem(row->text.data, row->text.size, "\x1b[", 2))
        row->problem = "the text holds a terminal's colour code; write the file again without colours";
    if (!row->problem && !row->key.size)
        row->problem = "the key is empty or missing; fill it in, or remove the row";
    if (!row->problem && !row->text.size && manifest_has_text(manifest) && !manifest->choice.text_optional)
        row->problem =
            row->no_text ? row->no_text : "the text is empty or missing; fill it in, or remove the row";
    if (row->problem)
        *row = (struct manifest_row){.line = row->line,
                                     .key = check_value(manifest, row->key) ? NO_SLICE : row->key,
                                     .problem = row->problem};
}

status_t manifest_next(struct manifest *manifest, struct manifest_row *row) {
    struct line_cursor *cursor = &manifest->cursor;
    *row = (struct manifest_row){.columns = manifest->columns};
    while (!row->line) {
        size_t line = cursor->lines_read + 1;
        status_t status = decoder_fill(&manifest->decoder, &cursor->rest, LOOKAHEAD);
        size_t unread = cursor->rest.size;
        if (status == ST_OK)
            status = manifest->reader->next(manifest->rows, cursor, row);
        if (status == ST_OK && manifest->idle_lines > MAX_IDLE_LINES)
            status = fail_idle();
        /* Endless space between JSON's rows counts too. */
        manifest->idle_lines += larger(cursor->lines_read + 1 - line, 1) + (unread - cursor->rest.size) / KIB;
        if (status != ST_OK)
            return status == ST_MISS ? status : fail_at(manifest, status, line);
    }
    if (manifest->key_pattern)
        TRY(make_key(manifest, row));
    check_row(manifest, row);
    manifest->idle_lines = row->problem ? manifest->idle_lines : 0;
    return ST_OK;
}

void manifest_free(struct manifest *manifest) {
    if (!manifest)
        return;
    decoder_fini(&manifest->decoder);
    if (manifest->rows)
        manifest->reader->fini(manifest->rows);
    free(manifest->rows);
    buffer_fini(&manifest->layout);
    buffer_fini(&manifest->notes);
    buffer_fini(&manifest->key);
    free(manifest->columns_option);
    free(manifest->key_pattern);
    free(manifest);
}
