#include "recipe.h"

#include <stdlib.h>
#include <unistd.h>

#include "files.h"
#include "json_fields.h"
#include "text.h"

static const struct option_spec deciding[] = {RECIPE_OPTIONS};
static const struct option_spec kept[] = {RECIPE_OPTIONS, RUN_OPTIONS};

/* Paths need not be UTF-8. Such a recipe serves its own run, but cannot be stored. */
static json_t *raw_string(const char *text) {
    return json_string_nocheck(text);
}

static status_t set_manifests(json_t *recipe, const struct invocation *invocation) {
    json_t *manifests = json_array();
    for (size_t i = 1; i < invocation->argument_count; i++) {
        const char *given = invocation->arguments[i];
        /* A rebuild moves to the recipe's directory, which need not be this one. */
        struct path absolute;
        bool elsewhere = json_object_get(recipe, "manifests") && strcmp(given, "-") != 0 &&
                         path_absolute(given, &absolute) == ST_OK;
        json_array_append_new(manifests, raw_string(elsewhere ? absolute.text : given));
    }
    json_object_del(recipe, "partial");
    return json_object_set_new(recipe, "manifests", manifests) == 0 ? ST_OK : fail_memory();
}

status_t recipe_new(const struct invocation *invocation, const json_t *base, json_t **recipe) {
    char directory[PATH_MAX] = "";
    if (!base && !getcwd(directory, sizeof directory))
        return fail_errno("cannot tell the working directory");
    *recipe =
        base ? json_deep_copy(base) : json_pack("{s:o, s:{}}", "directory", raw_string(directory), "options");
    if (!*recipe)
        return fail_memory();
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (option_given(invocation, kept[i].name))
            json_object_set_new(json_object_get(*recipe, "options"), kept[i].name,
                                raw_string(option_value(invocation, kept[i].name)));
    const char *python_path = getenv("PYTHONPATH");
    if (!base && python_path && (option_given(invocation, "python") || option_given(invocation, "coqui")))
        json_object_set_new(*recipe, "python_path", raw_string(python_path));
    if (option_given(invocation, "coqui"))
        json_object_set_new(*recipe, "manifests",
                            json_pack("[o]", raw_string(option_value(invocation, "coqui"))));
    return invocation->argument_count > 1 ? set_manifests(*recipe, invocation) : ST_OK;
}

void recipe_options(const json_t *recipe, struct invocation *options) {
    *options = (struct invocation){.option_count = COUNT_OF(kept)};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        options->options[i] = &kept[i];
        options->values[i] =
            json_string_value(json_object_get(json_object_get(recipe, "options"), kept[i].name));
    }
}

static bool same_field(const json_t *first, const json_t *second, const char *name) {
    const json_t *a = json_object_get(first, name);
    const json_t *b = json_object_get(second, name);
    return a == b || json_equal(a, b);
}

bool recipe_keep_manifests(json_t *recipe, const json_t *earlier) {
    bool kept_all = !json_is_true(json_object_get(earlier, "partial"));
    for (size_t i = 0; i < COUNT_OF(deciding); i++)
        if (!same_field(json_object_get(recipe, "options"), json_object_get(earlier, "options"),
                        deciding[i].name))
            return false;
    json_t *manifests = json_object_get(recipe, "manifests");
    const json_t *others = json_object_get(earlier, "manifests");
    for (size_t i = 0; i < json_array_size(others); i++) {
        const char *given = json_string_value(json_array_get(others, i));
        if (!given || recipe_is_pipe(given)) {
            kept_all = false;
            continue;
        }
        bool as_given = given[0] == '/' || same_field(recipe, earlier, "directory");
        json_t *other = raw_string(as_given ? given : PATH("%s/%s", field_text(earlier, "directory"), given));
        bool wanted = other && access(json_string_value(other), R_OK) == 0;
        kept_all &= wanted;
        for (size_t k = 0; k < json_array_size(manifests); k++)
            wanted &= !json_equal(other, json_array_get(manifests, k));
        if (wanted)
            json_array_append(manifests, other);
        json_decref(other);
    }
    return kept_all;
}

static void append_word(struct buffer *out, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
    word = word ? word : "";
    const char *quote = word[0] && !word[strspn(word, plain)] ? "" : "'";
    buffer_printf(out, " %s", quote);
    for (; *word; word++)
        buffer_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_append_text(out, quote);
}

void recipe_format(const json_t *recipe, const char *name, struct buffer *out) {
    buffer_append_text(out, "cd");
    append_word(out, field_text(recipe, "directory"));
    buffer_append_text(out, " && phonocache build");
    bool is_coqui = json_object_get(json_object_get(recipe, "options"), "coqui");
    if (!is_coqui)
        append_word(out, name);
    const json_t *manifests = is_coqui ? NULL : json_object_get(recipe, "manifests");
    for (size_t i = 0; i < json_array_size(manifests); i++)
        append_word(out, json_string_value(json_array_get(manifests, i)));
    struct invocation options;
    recipe_options(recipe, &options);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (options.values[i])
            buffer_printf(out, " --%s", kept[i].name);
        if (options.values[i] && kept[i].value)
            append_word(out, options.values[i]);
    }
}
