#include "settings.h"

#include <errno.h>

#include "bounds.h"
#include "canonical.h"
#include "durable.h"
#include "json_fields.h"
#include "text.h"

/* A JSON object with the texts as they were typed. Names of later versions are kept. */
#define SETTINGS_FILE "phonocache.settings"

static bool parse_seconds(const char *text, uint64_t *value) {
    double seconds = 0;
    bool fit = strcmp(text, "0") == 0 || text_parse_duration(text, &seconds);
    *value = fit ? (uint64_t)seconds : 0;
    return fit;
}

static const struct {
    const char *name, *unit, *takes;
    bool (*parse)(const char *text, uint64_t *value);
} kinds[SETTING_COUNT] = {
    [SETTING_MAX_SIZE] = {"max-size", "bytes", "a size such as 200G", text_parse_size},
    [SETTING_MIN_FREE] = {"min-free", "bytes", "a size such as 20G", text_parse_size},
    [SETTING_EVICT_AFTER] = {"evict-after", "seconds", "a time such as 90min, 12h or 2d", parse_seconds},
};

status_t settings_find(const char *name, enum setting *setting) {
    struct suggestion suggestion = {.typed = slice_of_text(name)};
    for (*setting = 0; *setting < SETTING_COUNT; ++*setting) {
        if (strcmp(name, kinds[*setting].name) == 0)
            return ST_OK;
        suggestion_offer(&suggestion, kinds[*setting].name);
    }
    if (suggestion.best)
        return fail(ST_BAD_ARGUMENT, "there is no setting %s; did you mean %s?", QUOTE_TEXT(name),
                    suggestion.best);
    return fail(ST_BAD_ARGUMENT, "there is no setting %s; `phonocache config` lists them", QUOTE_TEXT(name));
}

status_t settings_parse(struct setting_values *values, enum setting setting, const char *text) {
    if (!kinds[setting].parse(text, &values->value[setting]))
        return fail(ST_BAD_ARGUMENT, "%s takes %s, not %s", kinds[setting].name, kinds[setting].takes,
                    QUOTE_TEXT(text));
    values->is_set[setting] = true;
    return ST_OK;
}

status_t settings_parse_strictly(struct setting_values *values, enum setting setting, const char *text) {
    TRY(settings_parse(values, setting, text));
    if (kinds[setting].parse == text_parse_size && values->value[setting] < MIB && strcmp(text, "0") != 0)
        return fail(ST_BAD_ARGUMENT,
                    "%s is less than 1M, and may lack its unit; %s takes %s, or 0 for no limit",
                    QUOTE_TEXT(text), kinds[setting].name, kinds[setting].takes);
    return ST_OK;
}

static status_t read_file(json_t **object) {
    SCOPED_BUFFER text = {0};
    status_t status = file_read(SETTINGS_FILE, MAX_CONFIG_SIZE, &text);
    if (status == ST_IO && errno == ENOENT)
        return (*object = json_object()) ? ST_OK : fail_memory();
    TRY(status);
    TRY(canonical_parse(utf8_skip_mark(buffer_slice(&text)), object));
    return json_is_object(*object) ? ST_OK : fail(ST_BAD_ARGUMENT, "it holds no JSON object");
}

static status_t blame(const struct data_directory *directory, status_t status) {
    if (status == ST_BAD_ARGUMENT)
        status =
            fail(ST_CORRUPT, "%s; mend the file, or remove it and use `phonocache config`", failure_text());
    return blame_file(PATH("%s/" SETTINGS_FILE, data_directory_path(directory).text), status);
}

status_t settings_load(struct settings *settings, const struct data_directory *directory) {
    settings->defaults[SETTING_MIN_FREE] = smaller(data_directory_space(directory).size / 20, 10 * GIB);
    /* Longer than most epochs, so that a job's phases leave each other's datasets alone. */
    settings->defaults[SETTING_EVICT_AFTER] = 6 * 3600;
    json_auto_t *object = NULL;
    TRY(blame(directory, read_file(&object)));
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const json_t *text = json_object_get(object, kinds[setting].name);
        if (text && !json_is_string(text))
            return blame(directory,
                         fail(ST_BAD_ARGUMENT, "the value of %s has to be in quotes", kinds[setting].name));
        if (text)
            TRY(blame(directory, settings_parse(&settings->stored, setting, json_string_value(text))));
    }
    return ST_OK;
}

status_t settings_store(struct data_directory *directory, enum setting setting, const char *text) {
    TRY(data_directory_check(directory));
    json_auto_t *object = NULL;
    TRY(blame(directory, read_file(&object)));
    json_object_del(object, kinds[setting].name);
    if (strcmp(text, SETTING_NONE) != 0 &&
        json_object_set_new(object, kinds[setting].name, json_string(text)) != 0)
        return fail_memory();
    SCOPED_BUFFER contents = {0};
    canonical_append(&contents, object);
    buffer_append_text(&contents, "\n");
    TRY(buffer_status(&contents));
    return blame(directory, durable_replace(directory->root, SETTINGS_FILE, buffer_slice(&contents)));
}

json_t *settings_status(const struct settings *settings) {
    json_t *all = json_object();
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        bool is_stored = settings->stored.is_set[setting];
        const char *source = is_stored ? "stored" : "default";
        json_t *one = json_pack(
            "{s:I, s:s, s:s, s:o}", "value", (json_int_t)settings_get(settings, setting), "unit",
            kinds[setting].unit, "source", settings->flags.is_set[setting] ? "flag" : source, "stored",
            is_stored ? json_integer((json_int_t)settings->stored.value[setting]) : json_null());
        field_add(&all, kinds[setting].name, one);
    }
    return all;
}
