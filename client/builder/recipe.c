#include "recipe.h"

#include <stdlib.h>
#include <unistd.h>

#include "builds.h"
#include "checksum.h"
#include "files.h"
#include "json_fields.h"
#include "producer_types.h"
#include "scoped_handles.h"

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

/* A recipe names programs to run, so another user's would run their code as this one. */
status_t recipe_refuse(const json_t *entry, const struct reporter *reporter) {
    const char *name = field_text(entry, "name");
    const json_t *note = json_object_get(entry, "build");
    if (!json_is_object(json_object_get(note, "recipe")))
        return fail(
            ST_UNSUPPORTED,
            "dataset %s was not made by `phonocache build`, so it has no recipe. If its code computes what "
            "is missing, "
            "`phonocache flush` it; to replace it under running jobs, use `with dataset.rebuild()` in Python",
            QUOTE_TEXT(name));
    SCOPED_BUFFER command = {0};
    recipe_format(json_object_get(note, "recipe"), name, &command);
    reporter_say(reporter, "%s", buffer_text(&command));
    return fail(
        ST_DENIED,
        "that recipe for %s was stored by uid %ju, so it is not run; if you trust it, run it yourself",
        QUOTE_TEXT(name), (uintmax_t)field_number(note, "uid"));
}

static status_t prepend_python_path(const char *stored) {
    if (!stored[0])
        return ST_OK;
    const char *now = getenv("PYTHONPATH");
    SCOPED_BUFFER joined = {0};
    buffer_printf(&joined, "%s%s%s", stored, now ? ":" : "", now ? now : "");
    return setenv("PYTHONPATH", buffer_text(&joined), 1) == 0 && !joined.failed ? ST_OK : fail_memory();
}

status_t recipe_enter(const json_t *recipe) {
    if (chdir(field_text(recipe, "directory")) != 0)
        return fail_errno("the recipe needs its directory, so run `build` from the new one: %s",
                          QUOTE_TEXT(field_text(recipe, "directory")));
    setenv("PWD", field_text(recipe, "directory"), 1);
    if (json_object_get(recipe, "espeak_data_path"))
        setenv("ESPEAK_DATA_PATH", field_text(recipe, "espeak_data_path"), 1);
    return prepend_python_path(field_text(recipe, "python_path"));
}

bool recipe_reads_pipe(const json_t *recipe) {
    size_t i;
    const json_t *path;
    json_array_foreach (json_object_get(recipe, "manifests"), i, path)
        if (!json_is_string(path) || recipe_is_pipe(json_string_value(path)))
            return true;
    return false;
}

json_t *printable_string(const char *text) {
    SCOPED_BUFFER shown = {0};
    text_append_printable(&shown, slice_of_text(text));
    return shown.failed ? NULL : json_string(buffer_text(&shown));
}

json_t *recipe_manifest_name(const char *path) {
    return printable_string(!path || recipe_is_pipe(path) ? "-" : tag_of_path(path).text);
}

json_t *recipe_manifest_names(const json_t *paths) {
    json_auto_t *names = json_array();
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (json_array_append_new(names, recipe_manifest_name(json_string_value(json_array_get(paths, i)))) !=
            0)
            return NULL;
    return json_incref(names);
}

bool array_contains(const json_t *array, const json_t *item) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return true;
    return false;
}
