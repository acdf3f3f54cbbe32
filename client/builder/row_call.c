#include "row_call.h"

#include <limits.h>
#include <stdlib.h>

#include "builds.h"
#include "canonical.h"
#include "checksum.h"
#include "text.h"

#define FILE_MARK "\"$file\":\""

static struct argument *items_of(const struct buffer *list) {
    return (struct argument *)list->data;
}

static size_t count_of(const struct buffer *list) {
    return list->size / sizeof(struct argument);
}

void row_call_clear(struct row_call *call) {
    call->list.size = call->cells.size = call->request.size = call->files.size = 0;
    call->meaning.size = call->digests.size = 0;
}

void row_call_fini(struct row_call *call) {
    struct buffer *buffers[] = {&call->list,  &call->cells,   &call->request,
                                &call->files, &call->meaning, &call->digests};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_fini(buffers[i]);
}

static void append_name(struct buffer *out, size_t index, struct slice name) {
    buffer_append(out, ",", index > 0);
    canonical_append_string(out, name);
    buffer_append(out, ":", 1);
}

static void append_cell(struct buffer *out, const struct argument *cell) {
    if (cell->kind == ARGUMENT_JSON) {
        json_auto_t *value = json_loadb((const char *)cell->value.data, cell->value.size,
                                        JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        if (value)
            canonical_append(out, value);
        out->failed |= !value;
    } else if (cell->kind == ARGUMENT_CANONICAL) {
        buffer_append(out, cell->value.data, cell->value.size);
    } else {
        canonical_append_string(out, cell->value);
    }
}

static void append_value(struct buffer *out, const struct argument *argument, const struct buffer *cells) {
    if (argument->kind != ARGUMENT_ROW) {
        append_cell(out, argument);
        return;
    }
    buffer_append(out, "{", 1);
    for (size_t i = 0; i < count_of(cells); i++) {
        append_name(out, i, items_of(cells)[i].column);
        append_cell(out, &items_of(cells)[i]);
    }
    buffer_append(out, "}", 1);
}

static void write_request(struct row_call *call) {
    struct buffer *out = &call->request;
    buffer_append(out, "{", 1);
    for (size_t i = 0, written = 0; i < count_of(&call->list); i++) {
        const struct argument *argument = &items_of(&call->list)[i];
        if (argument->parameter.data) {
            append_name(out, written++, argument->parameter);
            append_value(out, argument, &call->cells);
        }
    }
    buffer_append(out, "}", 1);
}

/* Each file's value becomes its digest in hex. */
static status_t digest_files(struct row_call *call, pc_cache *cache) {
    struct buffer *out = &call->request;
    size_t count = count_of(&call->list);
    struct digest_text *texts = (struct digest_text *)buffer_extend(&call->digests, count * sizeof *texts);
    if (!texts)
        return fail_memory();
    for (size_t i = 0; i < count; i++) {
        struct argument *argument = &items_of(&call->list)[i];
        if (argument->kind != ARGUMENT_FILE)
            continue;
        char path[PATH_MAX];
        if (argument->value.size >= sizeof path)
            return fail(ST_BAD_VALUE, "the path %s is too long", QUOTE(argument->value));
        *slice_copy((uint8_t *)path, argument->value) = '\0';
        pc_source digest;
        status_t status = pc_source_of_file(cache, path, &digest);
        TRY(status == ST_INTERRUPTED ? status : ST_OK);
        digest = status == ST_OK ? digest : (pc_source){0};
        trace_append(&call->files,
                     (struct trace_entry){NOTE_FILE, argument->value, load_le(digest.digest, 8)});
        texts[i] = checksum_text(digest.digest);
        buffer_append_text(out, ",");
        canonical_append_string(out, argument->value);
        buffer_append_text(out, ",");
        canonical_append_string(out, argument->value = slice_of_text(texts[i].text));
        call->source = digest;
    }
    return ST_OK;
}

/* The text and the key are no paths, whatever they look like. */
bool row_call_may_be_path(struct slice column, struct slice text) {
    return text.size && text.size < PATH_MAX && !slice_is(column, "text") && !slice_is(column, "key") &&
           memchr(text.data, '/', text.size);
}

double row_call_length(struct slice column, struct slice text) {
    double length;
    if (!slice_is(column, "text") &&
        text_parse_number(FORMAT("%.*s", (int)text.size, (const char *)text.data), &length))
        return length;
    size_t characters = 0;
    for (size_t i = 0; i < text.size; i++)
        characters += (text.data[i] & 0xc0) != 0x80;
    return (double)characters;
}

static void note_paths(struct buffer *files, const struct buffer *list) {
    for (size_t i = 0; i < count_of(list); i++) {
        const struct argument *each = &items_of(list)[i];
        if (each->kind == ARGUMENT_TEXT && row_call_may_be_path(each->column, each->value))
            trace_append(files, (struct trace_entry){NOTE_READ, each->value, 0});
    }
}

static int compare_columns(const void *first, const void *second) {
    return slice_compare(((const struct argument *)first)->column, ((const struct argument *)second)->column);
}

static void sort_by_column(struct buffer *list) {
    if (count_of(list) > 1)
        qsort(list->data, count_of(list), sizeof(struct argument), compare_columns);
}

/* Leaves each column once, and the key out. */
static void keep_what_counts(struct buffer *list, struct slice key) {
    sort_by_column(list);
    struct argument *items = items_of(list);
    size_t kept = 0;
    for (size_t i = 0; i < count_of(list); i++) {
        bool is_key = items[i].kind != ARGUMENT_FILE && slice_is(items[i].column, "key") &&
                      slice_equal(items[i].value, key);
        if (!is_key && !(kept && slice_equal(items[kept - 1].column, items[i].column)))
            items[kept++] = items[i];
    }
    list->size = kept * sizeof *items;
}

static void write_meaning(struct row_call *call) {
    struct buffer *out = &call->meaning;
    sort_by_column(&call->cells);
    buffer_append(out, "{", 1);
    for (size_t i = 0; i < count_of(&call->list); i++) {
        const struct argument *argument = &items_of(&call->list)[i];
        append_name(out, i, argument->column);
        if (argument->kind == ARGUMENT_FILE) {
            buffer_append_text(out, "{" FILE_MARK);
            buffer_append(out, argument->value.data, argument->value.size);
            buffer_append_text(out, "\"}");
        } else {
            append_value(out, argument, &call->cells);
        }
    }
    buffer_append(out, "}", 1);
}

void row_call_note_rest(struct buffer *files, struct slice meaning) {
    size_t mark_size = strlen(FILE_MARK);
    uint64_t digest = 0;
    for (const uint8_t *at;
         meaning.size && (at = memmem(meaning.data, meaning.size, FILE_MARK, mark_size));) {
        size_t before = (size_t)(at - meaning.data) + mark_size;
        digest = checksum_64(slice_of(meaning.data, before), digest);
        meaning = slice_after(meaning, smaller(before + 2 * (size_t)DIGEST_SIZE, meaning.size));
    }
    trace_append(files, (struct trace_entry){NOTE_REST, NO_SLICE, checksum_64(meaning, digest)});
}

bool row_call_is_lone_text(const struct row_call *call) {
    const struct argument *lone = count_of(&call->list) == 1 ? items_of(&call->list) : NULL;
    return lone && lone->kind == ARGUMENT_TEXT && slice_is(lone->column, "text");
}

status_t row_call_describe(struct row_call *call, pc_cache *cache, struct slice key, struct slice text) {
    TRY(buffer_status(&call->list));
    TRY(buffer_status(&call->cells));
    write_request(call);
    TRY(digest_files(call, cache));
    bool has_files = call->files.size > 0;
    note_paths(&call->files, &call->list);
    note_paths(&call->files, &call->cells);
    keep_what_counts(&call->list, key);
    /* A lone text or file goes without its name, as when Python's `source=` is given a text or a Path. */
    size_t count = count_of(&call->list);
    if (count == 0 || row_call_is_lone_text(call)) {
        call->source = pc_source_of((pc_bytes){text.data, text.size});
    } else if (count > 1 || items_of(&call->list)->kind != ARGUMENT_FILE) {
        write_meaning(call);
        TRY(buffer_status(&call->meaning));
        if (has_files)
            row_call_note_rest(&call->files, buffer_slice(&call->meaning));
        TRY(pc_source_of_inputs((pc_bytes){call->meaning.data, call->meaning.size}, &call->source));
    }
    TRY(buffer_status(&call->files));
    return buffer_status(&call->request);
}
