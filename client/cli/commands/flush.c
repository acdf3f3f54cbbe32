#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "daemon_view.h"
#include "files.h"
#include "terminal/console.h"
#include "text.h"

static status_t delete_keys(pc_dataset *dataset, char **words, size_t count, pc_bytes *keys, bool *found) {
    for (size_t i = 0; i < count; i++)
        keys[i] = pc_text(words[i]);
    TRY(pc_delete(dataset, keys, count, found));
    size_t dropped = 0;
    for (size_t i = 0; i < count; i++) {
        dropped += found[i];
        if (!found[i])
            console_say("key %s has no record", QUOTE_TEXT(words[i]));
    }
    console_say("dropped %zu record%s", dropped, plural(dropped));
    return ST_OK;
}

static status_t flush_keys(const struct invocation *invocation) {
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    size_t count = invocation->argument_count - 1;
    pc_bytes *keys = calloc(count, sizeof *keys);
    bool *found = calloc(count, sizeof *found);
    status_t status =
        keys && found ? delete_keys(dataset, invocation->arguments + 1, count, keys, found) : fail_memory();
    free(keys);
    free(found);
    pc_dataset_free(dataset);
    return status;
}

static status_t confirm_all(pc_cache *cache) {
    json_t *status;
    TRY(view_status(cache, &status));
    const json_t *datasets = json_object_get(status, "datasets");
    size_t count = json_array_size(datasets);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += field_number(json_array_get(datasets, i), "bytes");
    json_decref(status);
    bool confirmed = count == 0 || console_confirm(PATH("Drop all %zu dataset%s (%s)?", count, plural(count),
                                                        SIZE_TEXT(bytes)));
    return confirmed ? ST_OK : fail(ST_INTERRUPTED, "nothing was dropped");
}

static status_t parse_age(const char *text, double *seconds) {
    static const char units[] = "smhdw";
    static const double lengths[] = {1, 60, 3600, 86400, 604800};
    size_t size = strlen(text);
    const char *unit = size ? strchr(units, text[size - 1]) : NULL;
    if (!unit || !text_parse_number(PATH("%.*s", (int)size - 1, text), seconds))
        return fail(ST_BAD_ARGUMENT, "--unused takes an age such as 30d or 12h, not %s", QUOTE_TEXT(text));
    *seconds *= lengths[unit - units];
    return ST_OK;
}

static status_t flush_unused(pc_cache *cache, const char *age) {
    double seconds;
    json_t *status;
    TRY(parse_age(age, &seconds));
    TRY(view_status(cache, &status));
    const json_t *datasets = json_object_get(status, "datasets");
    status_t result = ST_OK;
    for (size_t i = 0; i < json_array_size(datasets) && (result == ST_OK || result == ST_DENIED); i++) {
        const json_t *entry = json_array_get(datasets, i);
        struct path address = view_address(entry);
        if ((double)time(NULL) - (double)field_number(entry, "last_used") > seconds &&
            (result = pc_cache_flush(cache, address.text, NULL)) == ST_OK)
            console_say("dropped %s", address.text);
    }
    json_decref(status);
    return result == ST_DENIED ? ST_OK : result;
}

static status_t run(struct invocation *invocation) {
    bool all = option_given(invocation, "all");
    const char *age = option_value(invocation, "unused");
    if (all + (age != NULL) + (invocation->argument_count > 0) != 1)
        return fail(ST_BAD_ARGUMENT, "give one of a dataset's name, --all and --unused");
    if (age)
        return flush_unused(invocation->cache, age);
    if (invocation->argument_count > 1)
        return flush_keys(invocation);
    const char *name = all ? NULL : invocation->arguments[0];
    size_t dropped;
    TRY(pc_cache_ping(invocation->cache));
    if (all && !option_given(invocation, "yes") && isatty(STDIN_FILENO))
        TRY(confirm_all(invocation->cache));
    TRY(pc_cache_flush(invocation->cache, name, &dropped));
    if (name && dropped == 0)
        return view_unknown(invocation->cache, name);
    console_say("dropped %zu dataset%s", dropped, plural(dropped));
    return ST_OK;
}

const struct command command_flush = {
    .name = "flush",
    .usage = "NAME [KEY...] | --all | --unused AGE",
    .summary = "Drop records, or whole datasets",
    .example = "flush lj/tokens LJ001-0001",
    .max_arguments = SIZE_MAX,
    .options =
        (const struct option_spec[]){
            {"all", 0, NULL, "drop every dataset that you may drop"},
            {"unused", 0, "AGE", "drop those of them that were not used for this long, as in 30d"},
            {"yes", 'y', NULL, "do not ask first"},
            {0}},
    .run = run,
};
