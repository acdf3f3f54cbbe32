#include "recipe.h"

#include <stdlib.h>
#include <unistd.h>

#include "checksum.h"
#include "files.h"
#include "json_fields.h"
#include "producer.h"

static const struct kept_option {
    const char *name, *placeholder;
    size_t offset;
    bool decides;
} kept[] = {
#define DECIDING(field, name, letter, placeholder, help) \
    {name, placeholder, offsetof(struct recipe_options, field), \
     offsetof(struct recipe_options, field) != offsetof(struct recipe_options, compress)},
#define OF_ONE_RUN(field, name, letter, placeholder, help) \
    {name, placeholder, offsetof(struct recipe_options, field), false},
    RECIPE_OPTIONS(DECIDING) VALUE_OPTIONS(DECIDING) RUN_OPTIONS(OF_ONE_RUN)};

static const char **option_in(struct recipe_options *options, const struct kept_option *option) {
    return (const char **)((char *)options + option->offset);
}

/* Paths need not be UTF-8. Such a recipe serves its own run, but cannot be stored. */
static json_t *raw_string(const char *text) {
    return json_string_nocheck(text);
}

static status_t set_manifests(json_t *recipe, const struct build_request *request) {
    json_t *manifests = json_array();
    for (size_t i = 0; i < request->manifest_count; i++) {
        const char *given = request->manifests[i];
        /* A rebuild moves to the recipe's directory, which need not be this one. */
        struct path absolute;
        bool elsewhere = json_object_get(recipe, "manifests") && strcmp(given, "-") != 0 &&
                         path_absolute(given, &absolute) == ST_OK;
        json_array_append_new(manifests, raw_string(elsewhere ? absolute.text : given));
    }
    return json_object_set_new(recipe, "manifests", manifests) == 0 ? ST_OK : fail_memory();
}

status_t recipe_new(const struct build_request *request, const json_t *base, json_t **recipe) {
    char directory[PATH_MAX] = "";
    if (!base && !getcwd(directory, sizeof directory))
        return fail_errno("cannot tell the working directory");
    *recipe =
        base ? json_deep_copy(base) : json_pack("{s:o, s:{}}", "directory", raw_string(directory), "options");
    if (!*recipe)
        return fail_memory();
    json_object_del(*recipe, "partial");
    struct recipe_options given = request->options;
    if (given.strict || given.lenient)
        json_object_del(json_object_get(*recipe, "options"), given.strict ? "lenient" : "strict");
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (*option_in(&given, &kept[i]))
            json_object_set_new(json_object_get(*recipe, "options"), kept[i].name,
                                raw_string(*option_in(&given, &kept[i])));
    const struct producer_type *type = producer_named_in(&given);
    const char *python_path = getenv("PYTHONPATH");
    if (type && type->calls_function && python_path)
        json_object_set_new(*recipe, "python_path", raw_string(python_path));
    const char *espeak_data_path = getenv("ESPEAK_DATA_PATH");
    if (type == &producer_espeak && espeak_data_path)
        json_object_set_new(*recipe, "espeak_data_path", raw_string(espeak_data_path));
    for (size_t i = 0; request->depends && request->depends[i]; i++) {
        if (i == 0)
            json_object_set_new(*recipe, "depends", json_array());
        if (json_array_append_new(json_object_get(*recipe, "depends"), raw_string(request->depends[i])) != 0)
            return fail_memory();
    }
    if (type && type->brings_rows)
        json_object_set_new(*recipe, "manifests",
                            json_pack("[o]", raw_string(producer_argument(type, &given))));
    return request->manifest_count ? set_manifests(*recipe, request) : ST_OK;
}

struct recipe_options recipe_options(const json_t *recipe) {
    struct recipe_options options = {0};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        *option_in(&options, &kept[i]) =
            json_string_value(json_object_get(json_object_get(recipe, "options"), kept[i].name));
    return options;
}

uint64_t recipe_digest(const json_t *recipe) {
    uint64_t digest = checksum_64(slice_of_text(field_text(recipe, "directory")), 0);
    const json_t *options = json_object_get(recipe, "options");
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (kept[i].decides && json_object_get(options, kept[i].name))
            digest = checksum_64(slice_of_text(field_text(options, kept[i].name)),
                                 checksum_64(slice_of_text(kept[i].name), digest));
    return digest;
}

void recipe_append_word(struct buffer *out, const char *word) {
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
    recipe_append_word(out, field_text(recipe, "directory"));
    buffer_append_text(out, " && phonocache build");
    struct recipe_options options = recipe_options(recipe);
    if (builder_takes_manifests(&options)) {
        recipe_append_word(out, name);
        const json_t *manifests = json_object_get(recipe, "manifests");
        for (size_t i = 0; i < json_array_size(manifests); i++)
            recipe_append_word(out, json_string_value(json_array_get(manifests, i)));
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        const char *value = *option_in(&options, &kept[i]);
        if (value)
            buffer_printf(out, " --%s", kept[i].name);
        if (value && kept[i].placeholder)
            recipe_append_word(out, value);
    }
    const json_t *depends = json_object_get(recipe, "depends");
    for (size_t i = 0; i < json_array_size(depends); i++) {
        buffer_append_text(out, " --depends");
        recipe_append_word(out, json_string_value(json_array_get(depends, i)));
    }
}
