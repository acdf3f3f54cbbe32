#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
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

static bool is_unused(const json_t *entry, double since) {
    return (double)field_number(entry, "last_used") < since;
}

/* On a terminal, lists the datasets that nobody has used since then, and asks. */
static status_t confirm(const struct invocation *invocation, const json_t *datasets, double since) {
    if (option_given(invocation, "yes") || !isatty(STDIN_FILENO))
        return ST_OK;
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        if (!is_unused(json_array_get(datasets, i), since))
            continue;
        console_say("%s", view_short_address(datasets, i).text);
        count++;
        bytes += field_number(json_array_get(datasets, i), "bytes");
    }
    bool confirmed = count == 0 || console_confirm(PATH("Drop %zu dataset%s (%s), as far as you may?", count,
                                                        plural(count), SIZE_TEXT(bytes)));
    return confirmed ? ST_OK : fail(ST_INTERRUPTED, "nothing was dropped");
}

/* There is no "m", which may be meant as months. */
static status_t parse_age(const char *text, double *seconds) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
    size_t digits = strspn(text, "0123456789.");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(text + digits, units[i].name) == 0 &&
            text_parse_number(PATH("%.*s", (int)digits, text), seconds)) {
            *seconds *= units[i].seconds;
            return ST_OK;
        }
    }
    return fail(ST_BAD_ARGUMENT, "--unused takes an age such as 90min, 12h, 30d or 4w, not %s",
                QUOTE_TEXT(text));
}

static status_t flush_unused(const struct invocation *invocation, const char *age) {
    double seconds;
    json_t *status;
    TRY(parse_age(age, &seconds));
    TRY(view_status(invocation->cache, &status));
    const json_t *datasets = json_object_get(status, "datasets");
    double since = (double)clock_ns(CLOCK_REALTIME) / 1e9 - seconds;
    status_t result = confirm(invocation, datasets, since);
    for (size_t i = 0; i < json_array_size(datasets) && (result == ST_OK || result == ST_DENIED); i++) {
        const json_t *entry = json_array_get(datasets, i);
        struct path address = view_address(entry);
        if (is_unused(entry, since) &&
            (result = pc_cache_flush(invocation->cache, address.text, NULL)) == ST_OK)
            console_say("dropped %s", address.text);
    }
    json_decref(status);
    return result == ST_DENIED ? ST_OK : result;
}

static status_t confirm_all(const struct invocation *invocation) {
    json_t *status;
    TRY(view_status(invocation->cache, &status));
    status_t result = confirm(invocation, json_object_get(status, "datasets"), INFINITY);
    json_decref(status);
    return result;
}

static status_t run(struct invocation *invocation) {
    bool all = option_given(invocation, "all");
    const char *age = option_value(invocation, "unused");
    if (all + (age != NULL) + (invocation->argument_count > 0) != 1)
        return fail(ST_BAD_ARGUMENT, "give one of a dataset's name, --all and --unused");
    if (age)
        return flush_unused(invocation, age);
    if (invocation->argument_count > 1)
        return flush_keys(invocation);
    const char *name = all ? NULL : invocation->arguments[0];
    size_t dropped;
    TRY(pc_cache_ping(invocation->cache));
    if (all)
        TRY(confirm_all(invocation));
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
