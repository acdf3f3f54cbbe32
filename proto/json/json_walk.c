#include "json_walk.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "bounds.h"
#include "json_numbers.h"
#include "text.h"

#define MAX_SCALAR_SIZE (16 * MIB)

enum { MAX_KEPT_VALUES = 4096, WINDOW_SIZE = 4096 };

/* Not inlined, as its room for the quote would lie on the stack once for each level of nesting. */
__attribute__((noinline)) static void blame(const char *complaint, const char *link, struct slice text) {
    failure_set("%s %s %s", complaint, link, QUOTE(text));
}

static status_t fail_here(const struct json_walk *walk, const char *complaint) {
    blame(complaint, "at", slice_of(walk->rest.data, smaller(walk->rest.size, 40)));
    return ST_BAD_VALUE;
}

static status_t fail_damaged(const struct json_walk *walk) {
    return fail_here(walk, "its JSON is damaged");
}

static status_t fail_cut_short(void) {
    return fail(ST_BAD_VALUE, "cut short: its JSON ends too early");
}

/* ---- Tokens ---- */

static status_t fill(struct json_walk *walk, size_t wanted) {
    return walk->fill ? walk->fill(walk->source, &walk->rest, wanted) : ST_OK;
}

static bool is_space(uint8_t c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static status_t skip_space(struct json_walk *walk) {
    size_t spaces;
    do {
        TRY(fill(walk, WINDOW_SIZE));
        for (spaces = 0; spaces < walk->rest.size && is_space(walk->rest.data[spaces]);)
            spaces++;
        walk->rest = slice_after(walk->rest, spaces);
    } while (spaces && walk->rest.size == 0);
    return ST_OK;
}

/* Gives the next character that is no white space, without taking it. */
static status_t peek(struct json_walk *walk, int *c) {
    TRY(skip_space(walk));
    if (walk->rest.size == 0)
        return fail_cut_short();
    *c = walk->rest.data[0];
    return ST_OK;
}

static status_t expect(struct json_walk *walk, const char *allowed, int *c) {
    TRY(peek(walk, c));
    return *c && strchr(allowed, *c) ? ST_OK : fail_here(walk, walk->complaint);
}

static status_t take_one_of(struct json_walk *walk, const char *allowed, int *c) {
    TRY(expect(walk, allowed, c));
    walk->rest = slice_after(walk->rest, 1);
    return ST_OK;
}

static bool is_number_sign(uint8_t c) {
    return c == '+' || c == '-' || c == '.';
}

/* Of the string, number or word that the text starts with. More than the text's if a string is not closed. */
static size_t token_size(struct slice text) {
    size_t size = 1;
    if (text.data[0] != '"') {
        while (size < text.size && (isalnum(text.data[size]) || is_number_sign(text.data[size])))
            size++;
        return size;
    }
    while (size < text.size && text.data[size] != '"')
        size += text.data[size] == '\\' ? 2 : 1;
    return size + 1;
}

/* After peek(). Moves the window until it holds all of the token, which is not taken. */
static status_t find_token(struct json_walk *walk, struct slice *token) {
    bool is_all = !walk->fill;
    size_t size;
    while ((size = token_size(walk->rest)) >= walk->rest.size && !is_all) {
        if (walk->rest.size > MAX_SCALAR_SIZE)
            return fail_damaged(walk);
        size_t wanted = 2 * walk->rest.size;
        TRY(fill(walk, wanted));
        is_all = walk->rest.size < wanted;
    }
    *token = slice_of(walk->rest.data, size);
    return size > walk->rest.size ? fail_cut_short() : ST_OK;
}

/* ---- Strings and numbers ---- */

static bool take_word(struct slice *text, const char *word) {
    bool found = slice_starts_with(*text, slice_of_text(word));
    *text = slice_after(*text, found ? strlen(word) : 0);
    return found;
}

static bool take_code_unit(struct slice *text, uint32_t *unit) {
    char digits[5] = "";
    if (!take_word(text, "\\u") || text->size < 4)
        return false;
    memcpy(digits, text->data, 4);
    *text = slice_after(*text, 4);
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return strspn(digits, "0123456789abcdefABCDEF") == 4;
}

/* `text` starts with a backslash, and has more. */
static bool take_escape(struct slice *text, uint32_t *c) {
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = memchr(letters, text->data[1], sizeof letters - 1);
    if (letter) {
        *c = (uint8_t)"\"\\/\b\f\n\r\t"[letter - letters];
        *text = slice_after(*text, 2);
        return true;
    }
    if (!take_code_unit(text, c))
        return false;
    if (*c < 0xd800 || *c > 0xdfff)
        return true;
    uint32_t low;
    if (*c >= 0xdc00 || !take_code_unit(text, &low) || low < 0xdc00 || low > 0xdfff)
        return false;
    *c = 0x10000 + ((*c - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

static bool append_unescaped(struct buffer *out, struct slice text, bool allows_nul) {
    while (text.size) {
        size_t plain = 0;
        while (plain < text.size && text.data[plain] >= 0x20 && text.data[plain] != '\\')
            plain++;
        buffer_append(out, text.data, plain);
        if (!(text = slice_after(text, plain)).size)
            break;
        uint32_t c;
        if (text.data[0] != '\\' || !take_escape(&text, &c) || (!c && !allows_nul))
            return false;
        utf8_append(out, c);
    }
    return true;
}

static status_t take_string(struct json_walk *walk, bool allows_nul, struct buffer *out) {
    struct slice token;
    TRY(find_token(walk, &token));
    if (!utf8_valid(token) || !append_unescaped(out, slice_of(token.data + 1, token.size - 2), allows_nul))
        return fail_damaged(walk);
    walk->rest = slice_after(walk->rest, token.size);
    return buffer_status(out);
}

static bool take_digits(struct slice *text) {
    size_t size = text->size;
    while (text->size && isdigit(text->data[0]))
        *text = slice_after(*text, 1);
    return text->size < size;
}

static bool is_number(struct slice token) {
    take_word(&token, "-");
    if (!take_word(&token, "0") && !take_digits(&token))
        return false;
    if (take_word(&token, ".") && !take_digits(&token))
        return false;
    if (!take_word(&token, "e") && !take_word(&token, "E"))
        return !token.size;
    if (!take_word(&token, "+"))
        take_word(&token, "-");
    return take_digits(&token) && !token.size;
}

static status_t check_made(const json_t *value) {
    return value ? ST_OK : fail_memory();
}

/* Makes one of the numbers of json_numbers.h, if they are allowed. */
static status_t make_pythons(struct json_walk *walk, json_t *(*make)(const char *), const char *text,
                             json_t **value) {
    if (!walk->as_python || strlen(text) > MAX_INTEGER_DIGITS)
        return fail_damaged(walk);
    walk->saw_python = true;
    return check_made(*value = make(text));
}

static status_t make_number(struct json_walk *walk, struct slice token, json_t **value) {
    SCOPED_BUFFER copy = {0};
    buffer_append(&copy, token.data, token.size);
    TRY(buffer_status(&copy));
    const char *text = buffer_text(&copy);
    if (strpbrk(text, ".eE")) {
        double real = text_read_real(text, NULL);
        return isfinite(real) ? check_made(*value = json_real(real))
                              : make_pythons(walk, json_numbers_float, real < 0 ? "-inf" : "inf", value);
    }
    errno = 0;
    long long integer = strtoll(text, NULL, 10);
    return errno ? make_pythons(walk, json_numbers_integer, text, value)
                 : check_made(*value = json_integer(integer));
}

static status_t make_from_word(struct json_walk *walk, struct slice token, json_t **value) {
    static const char *const floats[][2] = {{"NaN", "nan"}, {"Infinity", "inf"}, {"-Infinity", "-inf"}};
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        if (slice_is(token, floats[i][0]))
            return make_pythons(walk, json_numbers_float, floats[i][1], value);
    *value = slice_is(token, "true")    ? json_true()
             : slice_is(token, "false") ? json_false()
             : slice_is(token, "null")  ? json_null()
                                        : NULL;
    return *value ? ST_OK : token.size == walk->rest.size ? fail_cut_short() : fail_damaged(walk);
}

/* After peek(). */
static status_t take_scalar(struct json_walk *walk, json_t **value) {
    if (walk->rest.data[0] == '"') {
        SCOPED_BUFFER text = {0};
        TRY(take_string(walk, walk->flags & JSON_ALLOW_NUL, &text));
        return check_made(*value = json_stringn_nocheck(buffer_text(&text), text.size));
    }
    struct slice token;
    TRY(find_token(walk, &token));
    TRY(is_number(token) ? make_number(walk, token, value) : make_from_word(walk, token, value));
    walk->rest = slice_after(walk->rest, token.size);
    return ST_OK;
}

/* ---- Objects and arrays ---- */

static status_t visit_member(struct json_walk *walk, json_visitor *visit, void *context) {
    SCOPED_BUFFER name = {0};
    int c;
    TRY(expect(walk, "\"", &c));
    TRY(take_string(walk, false, &name));
    TRY(take_one_of(walk, ":", &c));
    return visit(context, slice_of_text(buffer_text(&name)));
}

/* An array's items have no name. */
static status_t each_child(struct json_walk *walk, bool is_object, json_visitor *visit, void *context) {
    const char *separators = is_object ? ",}" : ",]";
    int c;
    TRY(take_one_of(walk, is_object ? "{" : "[", &c));
    TRY(peek(walk, &c));
    if (c == separators[1])
        return take_one_of(walk, separators, &c);
    do {
        TRY(is_object ? visit_member(walk, visit, context) : visit(context, NO_SLICE));
        TRY(take_one_of(walk, separators, &c));
    } while (c == ',');
    return ST_OK;
}

status_t json_walk_members(struct json_walk *walk, json_visitor *visit, void *context) {
    return each_child(walk, true, visit, context);
}

struct taking {
    struct json_walk *walk;
    const char *const *names; /* NULL keeps all */
    size_t kept, depth;
    json_t *parent; /* gets the next value; NULL while skipping */
};

static json_visitor take_child;

/* The caller releases `*value`, even after a failure. Without `keeps`, an object or an array gives NULL. */
static status_t take_value(struct taking *taking, bool keeps, json_t **value) {
    int c;
    TRY(peek(taking->walk, &c));
    if (taking->depth == JSON_PARSER_MAX_DEPTH)
        return fail(ST_BAD_VALUE, "its JSON is nested more than %d deep", JSON_PARSER_MAX_DEPTH);
    if (c != '{' && c != '[')
        return take_scalar(taking->walk, value);
    if (keeps)
        TRY(check_made(*value = c == '{' ? json_object() : json_array()));
    json_t *parent = taking->parent;
    taking->parent = *value;
    taking->depth++;
    TRY(each_child(taking->walk, c == '{', take_child, taking));
    taking->depth--;
    taking->parent = parent;
    return ST_OK;
}

static bool is_wanted(struct taking *taking, struct slice name) {
    if (!taking->parent || !taking->names)
        return taking->parent != NULL;
    const char *const *wanted = taking->names;
    while (*wanted && !slice_is(name, *wanted))
        wanted++;
    return (*wanted || json_is_array(taking->parent)) && ++taking->kept <= MAX_KEPT_VALUES;
}

static status_t take_child(void *context, struct slice name) {
    struct taking *taking = context;
    json_t *parent = taking->parent;
    const char *key = (const char *)name.data;
    bool keeps = is_wanted(taking, name);
    if (keeps && taking->walk->flags & JSON_REJECT_DUPLICATES && json_object_get(parent, key)) {
        blame("an object has", "the duplicate key", name);
        return ST_BAD_VALUE;
    }
    json_auto_t *value = NULL;
    TRY(take_value(taking, keeps, &value));
    if (!keeps)
        return ST_OK;
    int failed = json_is_array(parent) ? json_array_append(parent, value)
                                       : json_object_set_nocheck(parent, key, value);
    return failed ? fail_memory() : ST_OK;
}

status_t json_walk_skip(struct json_walk *walk) {
    return take_child(&(struct taking){.walk = walk}, NO_SLICE);
}

status_t json_walk_take(struct json_walk *walk, const char *const *names, json_t **value) {
    struct taking taking = {.walk = walk, .names = names, .kept = 1};
    json_auto_t *taken = NULL;
    *value = NULL;
    TRY(take_value(&taking, true, &taken));
    if (taking.kept > MAX_KEPT_VALUES)
        failure_set("its description has more than %d JSON values", MAX_KEPT_VALUES);
    else
        *value = json_incref(taken);
    return ST_OK;
}

status_t json_walk_end(struct json_walk *walk) {
    TRY(skip_space(walk));
    return walk->rest.size ? fail(ST_BAD_VALUE, "more text follows its JSON, as when two files were joined")
                           : ST_OK;
}
