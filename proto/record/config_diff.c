#include "config_diff.h"

#include "canonical.h"
#include "text.h"

enum { MAX_FIELDS_SHOWN = 6, MAX_VALUE_SHOWN = 40 };

struct diff {
    struct buffer *out;
    struct buffer path;
    size_t count;
    bool has_lead;
};

static void append_value(struct buffer *out, const json_t *value) {
    SCOPED_BUFFER text = {0};
    if (value)
        canonical_append(&text, value);
    else
        buffer_append_text(&text, "unset");
    size_t shown = smaller(text.size, MAX_VALUE_SHOWN);
    while (!utf8_valid(slice_of(text.data, shown)))
        shown--;
    text_append_printable(out, slice_of(text.data, shown));
    buffer_append_text(out, shown < text.size ? "..." : "");
}

static void compare(struct diff *diff, json_t *first, json_t *second);

static void name_cause(struct diff *diff, struct slice label) {
    if (diff->count++ >= MAX_FIELDS_SHOWN)
        return;
    buffer_append_text(diff->out, diff->count > 1 ? ", " : diff->has_lead ? ": " : "");
    text_append_printable(diff->out, label);
    bool is_code = label.size > 2 && slice_is(slice_after(label, label.size - 2), "()");
    /* The labels are a part of stored digests, so they cannot be reworded. */
    bool is_plural = slice_starts_with(label, slice_of_text("the weights of ")) ||
                     slice_starts_with(label, slice_of_text("the dtypes and "));
    buffer_append_text(diff->out, is_code ? " was edited" : is_plural ? " have changed" : " has changed");
}

/* An object such as "features.py: to_mel" may stand in the config's "globals" too. */
static bool is_named_as_global(const struct diff *diff, const char *label) {
    const char *name = strstr(label, ": ");
    return name && strstr(buffer_text(diff->out), FORMAT("globals.%s has changed", name + 2));
}

/* "uses" has a digest for each thing that the values depend on, and digests tell people nothing. */
static void compare_uses(struct diff *diff, json_t *first, json_t *second) {
    const char *label;
    const json_t *digest;
    json_object_foreach (first, label, digest) {
        if (!json_equal(digest, json_object_get(second, label)) && !is_named_as_global(diff, label))
            name_cause(diff, slice_of_text(label));
    }
    json_object_foreach (second, label, digest) {
        if (!json_object_get(first, label))
            name_cause(diff, slice_of_text(label));
    }
}

static bool is_code_digest(const json_t *value) {
    return json_string_length(value) >= 16 && strspn(json_string_value(value), "0123456789abcdef") == 16;
}

static bool compare_in_words(struct diff *diff, const char *key, json_t *first, json_t *second) {
    if (strcmp(key, "uses") == 0 && (!first || json_is_object(first)) && (!second || json_is_object(second)))
        compare_uses(diff, first, second);
    else if (strcmp(key, "code") != 0 || !is_code_digest(first) || !is_code_digest(second))
        return false;
    else if (!json_equal(first, second))
        name_cause(diff, slice_of_text("the function's own code"));
    return true;
}

static void compare_field(struct diff *diff, const char *key, json_t *first, json_t *second) {
    size_t parent = diff->path.size;
    if (!parent && compare_in_words(diff, key, json_object_get(first, key), json_object_get(second, key)))
        return;
    if (parent && (strcmp(key, "$digest") == 0 || strcmp(key, "$array") == 0)) {
        if (!json_equal(json_object_get(first, key), json_object_get(second, key)))
            name_cause(diff, buffer_slice(&diff->path));
        return;
    }
    buffer_append_text(&diff->path, parent ? "." : "");
    text_append_printable(&diff->path, slice_of(key, strnlen(key, MAX_VALUE_SHOWN)));
    compare(diff, json_object_get(first, key), json_object_get(second, key));
    diff->path.size = parent;
}

static void compare(struct diff *diff, json_t *first, json_t *second) {
    if (json_equal(first, second))
        return;
    if (json_is_object(first) && json_is_object(second)) {
        for (void *at = json_object_iter(first); at; at = json_object_iter_next(first, at))
            compare_field(diff, json_object_iter_key(at), first, second);
        for (void *at = json_object_iter(second); at; at = json_object_iter_next(second, at))
            if (!json_object_get(first, json_object_iter_key(at)))
                compare_field(diff, json_object_iter_key(at), first, second);
    } else if (json_array_size(first) && json_array_size(first) == json_array_size(second)) {
        size_t parent = diff->path.size;
        for (size_t i = 0; i < json_array_size(first); i++) {
            buffer_printf(&diff->path, "[%zu]", i);
            compare(diff, json_array_get(first, i), json_array_get(second, i));
            diff->path.size = parent;
        }
    } else if (diff->count++ < MAX_FIELDS_SHOWN) {
        buffer_printf(diff->out, "%s%s: ",
                      diff->count > 1  ? ", "
                      : diff->has_lead ? " in "
                                       : "",
                      diff->path.size ? buffer_text(&diff->path) : "config");
        append_value(diff->out, first);
        buffer_append_text(diff->out, " vs ");
        append_value(diff->out, second);
    }
}

static void append_diff(struct buffer *out, const char *first, const char *second, bool has_lead) {
    struct diff diff = {.out = out, .has_lead = has_lead};
    json_auto_t *a = NULL;
    json_auto_t *b = NULL;
    if (canonical_parse(slice_of_text(first), &a) == ST_OK &&
        canonical_parse(slice_of_text(second), &b) == ST_OK)
        compare(&diff, a, b);
    if (diff.count > MAX_FIELDS_SHOWN)
        buffer_printf(out, " and %zu more", diff.count - MAX_FIELDS_SHOWN);
    buffer_fini(&diff.path);
}

void config_diff_labels(struct buffer *out, json_t *first, json_t *second) {
    struct diff diff = {.out = out};
    const char *label;
    const json_t *digest;
    json_object_foreach (first, label, digest) {
        if (json_object_get(second, label) && !json_equal(digest, json_object_get(second, label)))
            name_cause(&diff, slice_of_text(label));
    }
}

void config_diff(struct buffer *out, const char *first, const char *second) {
    append_diff(out, first, second, false);
}

void config_diff_after_verb(struct buffer *out, const char *first, const char *second) {
    append_diff(out, first, second, true);
}
