#include "symbols.h"

#include <stdlib.h>

#include "bounds.h"
#include "files.h"
#include "text.h"
#include "unicode.h"

/* Trained models depend on these positions: never reorder or insert. 0 to 2 are for padding, start and end.
 */
static const char built_in[] =
    "_^$ !\"(),.:;?¡¿«»—…“”-'"
    "abcdefghijklmnopqrstuvwxyz"
    "äæçðøħŋœ"
    "ɐɑɒɓɔɕɖɗɘəɚɛɜɝɞɟɠɡɢɣɤɥɦɧɨɩɪɫɬɭɮɯɰɱɲɳɴɵɶɷɸɹɺɻɼɽɾɿʀʁʂʃʄʅʆʇʈʉʊʋʌʍʎʏʐʑʒʓʔʕʖʗʘʙʚʛʜʝʞʟʠʡʢʣʤʥʦʧʨ"
    "βεθχΦᵻᵿⱱǀǁǂǃ"
    "ʰʲʷʼˈˌːˑ˞ˠˤᵝⁿ˥˦˧˨˩↑↓"
    "\u0303\u0306\u0308\u030a\u031a\u031d\u031e\u031f\u0320\u0325\u0327\u0329\u032a\u032f\u0339\u033a\u033b"
    "\u0361"
    /* Tones, and what espeak-ng gives for the few phonemes that it has no IPA for. */
    "0123456789#[`ANSXZ";

static json_t *built_in_table(void) {
    json_t *table = json_array();
    for (struct slice rest = slice_of_text(built_in); rest.size;) {
        size_t size = utf8_decode(rest, &(uint32_t){0});
        json_array_append_new(table, json_stringn((const char *)rest.data, size));
        rest = slice_after(rest, size);
    }
    return table;
}

static bool is_id(const json_t *id) {
    return json_is_integer(id) && json_integer_value(id) >= 0 && json_integer_value(id) <= INT32_MAX;
}

/* A symbol that a list has twice gets its last place, as in the Python dict that the model was trained with.
 */
static status_t add_symbol(struct symbols *symbols, const char *symbol, json_t *ids) {
    bool valid = json_array_size(ids) > 0;
    for (size_t i = 0; i < json_array_size(ids); i++)
        valid &= is_id(json_array_get(ids, i));
    if (!symbol || !valid) {
        json_decref(ids);
        return fail(ST_BAD_VALUE, "the entry %s is not a symbol with an ID of 0 or more", QUOTE_TEXT(symbol));
    }
    symbols->longest = larger(symbols->longest, strlen(symbol));
    return json_object_set_new(symbols->ids, symbol, ids) == 0 ? ST_OK : fail_memory();
}

/* Text is matched in NFC, however the table was saved. */
static status_t add_composed_forms(struct symbols *symbols) {
    json_auto_t *forms = json_object();
    SCOPED_BUFFER form = {0};
    for (void *at = json_object_iter(symbols->ids); at; at = json_object_iter_next(symbols->ids, at)) {
        form.size = 0;
        unicode_append_nfc(&form, slice_of_text(json_object_iter_key(at)));
        symbols->longest = larger(symbols->longest, form.size);
        json_object_set(forms, buffer_text(&form), json_object_iter_value(at));
    }
    return !form.failed && json_object_update_missing(symbols->ids, forms) == 0 ? ST_OK : fail_memory();
}

static status_t index_table(struct symbols *symbols) {
    json_t *table = symbols->table;
    for (size_t i = 0; i < json_array_size(table); i++)
        TRY(add_symbol(symbols, json_string_value(json_array_get(table, i)), json_pack("[i]", (int)i)));
    for (void *at = json_object_iter(table); at; at = json_object_iter_next(table, at))
        TRY(add_symbol(
            symbols, json_object_iter_key(at),
            json_pack(json_is_array(json_object_iter_value(at)) ? "O" : "[O]", json_object_iter_value(at))));
    return json_object_size(symbols->ids) ? add_composed_forms(symbols)
                                          : fail(ST_BAD_VALUE, "it has no symbols");
}

static bool is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t';
}

/* Where the line's last word starts, if that is a number behind white space; else 0. */
static size_t id_position(struct slice line) {
    size_t start = line.size;
    while (start && line.data[start - 1] >= '0' && line.data[start - 1] <= '9')
        start--;
    return start && start < line.size && is_blank(line.data[start - 1]) ? start : 0;
}

/* White space around a symbol is padding, unless there is nothing else. */
static struct slice bare_symbol(struct slice line) {
    while (line.size && is_blank(line.data[0]))
        line = slice_after(line, 1);
    while (line.size && is_blank(line.data[line.size - 1]))
        line.size--;
    return line.size ? line : slice_of_text(" ");
}

static status_t read_lines(struct symbols *symbols, char *text) {
    size_t end = strlen(text);
    while (end && (text[end - 1] == '\n' || text[end - 1] == '\r'))
        text[--end] = '\0';
    for (size_t number = 1; *text; number++) {
        struct slice line = slice_of(text, strcspn(text, "\r\n"));
        text += line.size + (text[line.size] != '\0') + (strncmp(text + line.size, "\r\n", 2) == 0);
        bool is_empty = line.size == 0;
        while (line.size && is_blank(line.data[line.size - 1]))
            line.size--;
        size_t id_at = id_position(line);
        if (!symbols->table)
            symbols->table = id_at ? json_object() : json_array();
        if (line.size == 0 && json_is_object(symbols->table))
            continue;
        if (is_empty)
            return fail(
                ST_BAD_VALUE,
                "line %zu is empty, so it is unclear whether it has an ID; remove it, or put a space on it",
                number);
        if (json_is_object(symbols->table) != (id_at != 0))
            return fail(ST_BAD_VALUE, "line %zu: either every line has an ID after its symbol, or none has",
                        number);
        struct slice symbol = bare_symbol(slice_of(line.data, id_at ? id_at : line.size));
        /* As a symbol, a comment or a title would shift the IDs after it. */
        if (!id_at && symbol.size > 1 && memchr(symbol.data, ' ', symbol.size))
            return fail(ST_BAD_VALUE, "line %zu has several words, so it is no symbol; remove it", number);
        if (id_at)
            json_object_setn_new(symbols->table, (const char *)symbol.data, symbol.size,
                                 json_integer(strtoll((const char *)line.data + id_at, NULL, 10)));
        else
            json_array_append_new(symbols->table, json_stringn((const char *)symbol.data, symbol.size));
    }
    return ST_OK;
}

/* Read as lines, a fence would take the first ID and shift all others. */
static bool is_fenced(const char *first, const char *text) {
    return strncmp(first, "```", 3) == 0 || strstr(text, "\n```");
}

/* The quote is not alone on its line, as it would be in a table that starts with a bracket and a quote. */
static bool is_python(const char *inside) {
    return inside[0] == '\'' && memchr(inside + 1, '\'', strcspn(inside + 1, "\r\n"));
}

/* "vowel_clusters": [["a", "ɪ"], ...] */
static status_t read_clusters(struct symbols *symbols, const json_t *listed) {
    SCOPED_BUFFER joined = {0};
    bool valid = !listed || json_is_null(listed) || json_is_array(listed);
    for (size_t i = 0; i < json_array_size(listed) && valid; i++) {
        const json_t *parts = json_array_get(listed, i);
        const char *whole = json_string_value(parts);
        joined.size = 0;
        buffer_append_text(&joined, whole ? whole : "");
        for (size_t k = 0; k < json_array_size(parts) && (valid = json_is_string(json_array_get(parts, k)));
             k++)
            buffer_append_text(&joined, json_string_value(json_array_get(parts, k)));
        valid = valid && json_object_get(symbols->table, buffer_text(&joined));
        symbols->clusters = symbols->clusters ? symbols->clusters : json_object();
        json_object_set_new(symbols->clusters, buffer_text(&joined), json_true());
    }
    return valid
               ? ST_OK
               : fail(ST_BAD_VALUE, "each of its vowel_clusters has to be a list of characters that, joined, "
                                    "is in its phoneme_id_map");
}

static status_t read_table(struct symbols *symbols, struct buffer *file) {
    buffer_consume(file, file->size - utf8_skip_mark(buffer_slice(file)).size);
    if (file->size == 0)
        return ST_OK;
    const char *text = buffer_text(file);
    if (strlen(text) != file->size || !utf8_valid(buffer_slice(file)))
        return fail(ST_BAD_VALUE, "it is not UTF-8 text; save it as UTF-8");
    const char *first = text + strspn(text, " \t\r\n");
    if (is_fenced(first, text))
        return fail(ST_BAD_VALUE, "it has a Markdown fence (```); keep only what stands between the fences");
    const char *inside = *first == '[' || *first == '{' ? first + 1 + strspn(first + 1, " \t\r\n") : "";
    if (is_python(inside))
        return fail(ST_BAD_VALUE, "it is Python, not JSON; write it with json.dump()");
    if (*inside != '"')
        return read_lines(symbols, (char *)file->data);
    json_error_t error;
    json_auto_t *json = json_loads(text, 0, &error);
    if (!json)
        return fail(ST_BAD_VALUE, "line %d is not valid JSON: %s", error.line, QUOTE_TEXT(error.text));
    json_t *piper = json_object_get(json, "phoneme_id_map");
    const char *kind = json_string_value(json_object_get(json, "phoneme_type"));
    symbols->is_piper = piper != NULL;
    symbols->table = json_incref(piper ? piper : json);
    if (!piper)
        return ST_OK;
    if ((kind && strcmp(kind, "espeak") != 0) || json_object_size(json_object_get(json, "phoneme_map")))
        return fail(ST_BAD_VALUE, "this voice does not take espeak-ng's phonemes as they are; use "
                                  "Piper's own tokenizer with --python");
    return read_clusters(symbols, json_object_get(json, "vowel_clusters"));
}

status_t symbols_init(struct symbols *symbols, const char *path) {
    *symbols = (struct symbols){.ids = json_object(), .table = path ? NULL : built_in_table()};
    if (!path)
        return index_table(symbols);
    SCOPED_BUFFER file = {0};
    TRY(file_read(path, MAX_CONFIG_SIZE / 2, &file));
    TRY(blame_file(path, read_table(symbols, &file)));
    return blame_file(path, index_table(symbols));
}

void symbols_fini(struct symbols *symbols) {
    json_decref(symbols->ids);
    json_decref(symbols->table);
    json_decref(symbols->clusters);
}

json_t *symbols_match(const struct symbols *symbols, struct slice ipa, size_t *size) {
    const char *start = (const char *)ipa.data;
    size_t first_size = utf8_decode(ipa, &(uint32_t){0});
    for (*size = smaller(symbols->longest, ipa.size); *size; --*size) {
        json_t *found = json_object_getn(symbols->ids, start, *size);
        if (found &&
            (!symbols->is_piper || *size == first_size || json_object_getn(symbols->clusters, start, *size)))
            return found;
    }
    return NULL;
}
