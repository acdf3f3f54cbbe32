/* .km and .ltr files: a line of symbols for each entry, which a dictionary turns into token IDs. */
#include <jansson.h>
#include <unistd.h>

#include "fairseq_keys.h"
#include "formats.h"
#include "held_array.h"
#include "text.h"

static const char *const specials[] = {"<s>", "<pad>", "</s>", "<unk>"};

enum { UNKNOWN_ID = 3 };

struct reading {
    struct sink *sink;
    json_t *ids; /* NULL without a dictionary */
    json_int_t next_id;
    struct buffer symbols; /* a line for each ID */
    pc_source source;
    size_t count, unknown;
    struct quoted first_unknown;
    struct fairseq_keys keys;
    struct held_array held;
};

static void assign_id(struct reading *reading, struct slice symbol) {
    json_object_setn_new_nocheck(reading->ids, (const char *)symbol.data, symbol.size,
                                 json_integer(reading->next_id++));
    buffer_append(&reading->symbols, symbol.data, symbol.size);
    buffer_append(&reading->symbols, "\n", 1);
}

static status_t add_symbol(void *context, const struct lines *lines, struct slice line) {
    struct reading *reading = context;
    struct slice symbol = take_word(&line);
    if (symbol.size == 0)
        return ST_OK;
    if (!word_is_integer(take_word(&line), &(int64_t){0}))
        return fail(ST_BAD_VALUE, "line %zu is not a symbol and its count", lines->cursor.lines_read);
    if (json_object_getn(reading->ids, (const char *)symbol.data, symbol.size) &&
        !slice_is(line, "#fairseq:overwrite"))
        return fail(ST_BAD_VALUE, "line %zu repeats the symbol %s", lines->cursor.lines_read, QUOTE(symbol));
    assign_id(reading, symbol);
    return ST_OK;
}

static status_t read_dictionary(struct reading *reading, const char *path) {
    if (!(reading->ids = json_object()))
        return fail_memory();
    for (size_t i = 0; i < COUNT_OF(specials); i++)
        assign_id(reading, slice_of_text(specials[i]));
    return blame_file(path, lines_each(path, add_symbol, reading));
}

static status_t make_dictionary_the_source(struct reading *reading, const char *path) {
    struct sink *sink = reading->sink;
    TRY(buffer_status(&reading->symbols));
    struct slice symbols = buffer_slice(&reading->symbols);
    reading->source = pc_source_of((pc_bytes){symbols.data, symbols.size});
    sink->source = &reading->source;
    /* The labels are of use without it, as where another user owns the dataset of dictionaries. */
    if (sink->keep_dictionary && sink->keep_dictionary(sink, symbols) != ST_OK)
        sink->remark(sink, path, FORMAT("warning: its symbols could not be kept: %s", failure_text()));
    return ST_OK;
}

static status_t encode(struct reading *reading, struct slice line) {
    struct buffer *out = &reading->held.storage;
    out->size = 0;
    if (!reading->ids && append_integers(out, line, sizeof(int32_t)) != ST_OK)
        return fail(ST_BAD_VALUE, "%s; name the dictionary with --dict", failure_text());
    for (struct slice symbol; reading->ids && (symbol = take_word(&line)).size;) {
        const json_t *id = json_object_getn(reading->ids, (const char *)symbol.data, symbol.size);
        if (!id && reading->unknown++ == 0)
            reading->first_unknown = text_quote(symbol);
        buffer_append(out, &(int32_t){id ? (int32_t)json_integer_value(id) : UNKNOWN_ID}, sizeof(int32_t));
    }
    return held_array_describe_row(&reading->held, PC_DTYPE_INT32);
}

static status_t read_line(void *context, const struct lines *lines, struct slice line) {
    struct reading *reading = context;
    if (lines->cursor.lines_read > reading->count)
        return ST_OK;
    struct slice key;
    TRY(fairseq_keys_next(&reading->keys, &key));
    status_t read = encode(reading, line);
    return sink_take_or_skip(reading->sink, lines_place(lines).text, key, read, &reading->held.array);
}

static const char *first_existing(const struct path *paths, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (access(paths[i].text, F_OK) == 0)
            return paths[i].text;
    return NULL;
}

static status_t read_labels(struct reading *reading, const char *path) {
    struct sink *sink = reading->sink;
    const char *suffix = path_suffix(path);
    struct path parent = path_parent(path);
    struct path beside[] = {path_format("%.*s.tsv", (int)(suffix - path), path),
                            path_format("%s/dict%s.txt", parent.text, suffix),
                            path_format("%s/dict.txt", parent.text)};
    const char *tsv = sink->tsv ? sink->tsv : first_existing(beside, 1);
    const char *dictionary = sink->dictionary ? sink->dictionary : first_existing(beside + 1, 2);
    if (!dictionary && strcmp(suffix, ".ltr") == 0)
        return fail(ST_BAD_VALUE, "there is no dict.ltr.txt beside it; name the dictionary with --dict");
    sink->remark(sink, path,
                 tsv ? FORMAT("keys are the paths in %s", tsv)
                     : "keys are line numbers from 0; --tsv would give paths");
    sink->remark(sink, path,
                 dictionary ? FORMAT("values are token IDs by %s, whose first symbol is 4", dictionary)
                            : "values are the numbers as they stand; --dict would give fairseq's token IDs");
    if (dictionary)
        TRY(read_dictionary(reading, dictionary));
    TRY(fairseq_count_lines(path, &reading->count));
    TRY(fairseq_keys_init(&reading->keys, tsv, reading->count));
    if (dictionary)
        TRY(make_dictionary_the_source(reading, dictionary));
    TRY(lines_each(path, read_line, reading));
    if (reading->unknown)
        sink->remark(sink, path,
                     FORMAT("warning: %zu symbols are not in the dictionary and became <unk>, first %s",
                            reading->unknown, reading->first_unknown.text));
    return ST_OK;
}

status_t fairseq_labels_read(struct sink *sink, const char *path) {
    struct reading reading = {.sink = sink};
    status_t status = read_labels(&reading, path);
    sink->source = NULL;
    buffer_fini(&reading.symbols);
    json_decref(reading.ids);
    fairseq_keys_fini(&reading.keys);
    held_array_fini(&reading.held);
    return status;
}
