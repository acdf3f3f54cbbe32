#include <stdlib.h>
#include <unistd.h>

#include "console.h"
#include "daemon_view.h"
#include "files.h"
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

static status_t run(struct invocation *invocation) {
    bool all = option_given(invocation, "all");
    if (all == (invocation->argument_count > 0))
        return fail(ST_BAD_ARGUMENT, "give either a dataset's name or --all");
    if (invocation->argument_count > 1)
        return flush_keys(invocation);
    const char *name = all ? NULL : invocation->arguments[0];
    size_t dropped;
    TRY(pc_cache_ping(invocation->cache));
    if (all && !option_given(invocation, "yes") && isatty(STDIN_FILENO))
        TRY(confirm_all(invocation->cache));
    TRY(pc_cache_flush(invocation->cache, name, &dropped));
    if (name && dropped == 0)
        return fail(ST_NO_DATASET, "dataset %s is unknown; `phonocache ls` lists the known ones",
                    QUOTE_TEXT(name));
    console_say("dropped %zu dataset%s", dropped, plural(dropped));
    return ST_OK;
}

const struct command command_flush = {
    .name = "flush",
    .usage = "NAME [KEY...] | --all",
    .summary = "Drop records, or whole datasets",
    .example = "flush lj/tokens LJ001-0001",
    .max_arguments = SIZE_MAX,
    .options = (const struct option_spec[]){{"all", 0, NULL, "drop every dataset that you may drop"},
                                            {"yes", 'y', NULL, "do not ask first"},
                                            {0}},
    .run = run,
};
