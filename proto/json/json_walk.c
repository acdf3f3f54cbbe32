#include "json_walk.h"

#include "bounds.h"
#include "text.h"

#define MAX_SCALAR_SIZE (16 * MIB)

enum { MAX_KEPT_VALUES = 4096, WINDOW_SIZE = 4096 };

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
        return fail(ST_BAD_VALUE, "cut short: its JSON ends too early");
    *c = walk->rest.data[0];
    return ST_OK;
}

static status_t expect(struct json_walk *walk, const char *allowed, int *c) {
    TRY(peek(walk, c));
    if (!*c || !strchr(allowed, *c))
        return fail(ST_BAD_VALUE, "%s at %s", walk->complaint,
                    QUOTE(slice_of(walk->rest.data, smaller(walk->rest.size, 40))));
    return ST_OK;
}

static status_t take_one_of(struct json_walk *walk, const char *allowed, int *c) {
    TRY(expect(walk, allowed, c));
    walk->rest = slice_after(walk->rest, 1);
    return ST_OK;
}

static status_t take_scalar(struct json_walk *walk, json_t **value) {
    for (bool is_all = !walk->fill;;) {
        json_error_t error;
        *value = json_loadb((const char *)walk->rest.data, walk->rest.size,
                            walk->flags | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
        /* The window may end inside a number, a word or a character. */
        bool is_at_edge = (size_t)error.position + 8 >= walk->rest.size;
        if (*value && (!is_at_edge || is_all || json_is_string(*value))) {
            walk->rest = slice_after(walk->rest, (size_t)error.position);
            return ST_OK;
        }
        json_decref(*value);
        *value = NULL;
        if (!is_at_edge || is_all || walk->rest.size > MAX_SCALAR_SIZE)
            return fail(ST_BAD_VALUE, "%s: %s",
                        is_at_edge && is_all && walk->fill ? "cut short" : "its JSON is damaged",
                        QUOTE_TEXT(error.text));
        size_t wanted = 2 * walk->rest.size;
        TRY(fill(walk, wanted));
        is_all = walk->rest.size < wanted;
    }
}

static status_t visit_member(struct json_walk *walk, json_visitor *visit, void *context) {
    int c;
    json_t *name;
    TRY(expect(walk, "\"", &c));
    TRY(take_scalar(walk, &name));
    status_t status = take_one_of(walk, ":", &c);
    if (status == ST_OK)
        status = visit(context, slice_of(json_string_value(name), json_string_length(name)));
    json_decref(name);
    return status;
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
    const char *const *names;
    size_t kept, depth;
    json_t *parent; /* gets the next value; NULL while skipping */
};

static bool is_wanted(const struct taking *taking, struct slice name) {
    if (!json_is_object(taking->parent))
        return taking->parent != NULL;
    const char *const *wanted = taking->names;
    while (*wanted && !slice_is(name, *wanted))
        wanted++;
    return *wanted != NULL;
}

static status_t keep(const struct taking *taking, struct slice name, json_t *value) {
    const char *key = (const char *)name.data;
    if (json_is_array(taking->parent))
        return json_array_append(taking->parent, value) == 0 ? ST_OK : fail_memory();
    if (taking->walk->flags & JSON_REJECT_DUPLICATES && json_object_get(taking->parent, key))
        return fail(ST_BAD_VALUE, "an object has the duplicate key %s", QUOTE(name));
    return json_object_set(taking->parent, key, value) == 0 ? ST_OK : fail_memory();
}

static status_t take_child(void *context, struct slice name) {
    struct taking *taking = context;
    int c;
    TRY(peek(taking->walk, &c));
    bool keeps = is_wanted(taking, name) && ++taking->kept <= MAX_KEPT_VALUES;
    json_t *value = NULL;
    status_t status;
    if (c != '{' && c != '[') {
        status = take_scalar(taking->walk, &value);
    } else if (taking->depth == JSON_PARSER_MAX_DEPTH) {
        status = fail(ST_BAD_VALUE, "its JSON is nested more than %d deep", JSON_PARSER_MAX_DEPTH);
    } else {
        if (keeps)
            value = c == '{' ? json_object() : json_array();
        json_t *parent = taking->parent;
        taking->parent = value;
        taking->depth++;
        status = each_child(taking->walk, c == '{', take_child, taking);
        taking->depth--;
        taking->parent = parent;
    }
    if (status == ST_OK && keeps)
        status = keep(taking, name, value);
    json_decref(value);
    return status;
}

status_t json_walk_skip(struct json_walk *walk) {
    return take_child(&(struct taking){.walk = walk}, NO_SLICE);
}

status_t json_walk_take(struct json_walk *walk, const char *const *names, json_t **value) {
    struct taking taking = {.walk = walk, .names = names, .parent = json_array()};
    status_t status = taking.parent ? take_child(&taking, NO_SLICE) : fail_memory();
    *value = NULL;
    if (status == ST_OK && taking.kept > MAX_KEPT_VALUES)
        failure_set("its description has more than %d JSON values", MAX_KEPT_VALUES);
    else if (status == ST_OK)
        *value = json_incref(json_array_get(taking.parent, 0));
    json_decref(taking.parent);
    return status;
}

status_t json_walk_end(struct json_walk *walk) {
    TRY(skip_space(walk));
    return walk->rest.size ? fail(ST_BAD_VALUE, "more text follows its JSON, as when two files were joined")
                           : ST_OK;
}
