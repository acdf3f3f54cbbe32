#include <stdio.h>

#include "command.h"
#include "daemon_view.h"
#include "sharing.h"
#include "terminal/console.h"
#include "text.h"

/* Streams, as there may be millions. */
struct listing {
    bool as_json;
    size_t count;
};

static void list_item(struct listing *listing, struct slice item) {
    if (listing->as_json) {
        fputs(listing->count++ ? ",\n" : "[", stdout);
        console_print_json_string(item);
        return;
    }
    struct buffer line = {0};
    text_append_printable(&line, item);
    puts(buffer_text(&line));
    buffer_fini(&line);
}

static status_t end_list(const struct listing *listing) {
    if (listing->as_json)
        puts(listing->count ? "]" : "[]");
    return ST_OK;
}

/* They stay sorted by name. */
static status_t add_published(pc_cache *cache, const json_t *status, json_t *datasets) {
    json_t *published;
    TRY(sharing_list(cache, NULL, false, &published));
    if (pc_cache_remote(cache) && !json_array_size(published))
        console_say("the remote %s has no datasets", QUOTE_TEXT(pc_cache_remote(cache)));
    bool is_whole = true;
    for (size_t i = 0, place = 0; i < json_array_size(published); i++) {
        json_t *entry = json_array_get(published, i);
        const char *name = field_text(entry, "name");
        while (place < json_array_size(datasets) &&
               strcmp(field_text(json_array_get(datasets, place), "name"), name) <= 0)
            place++;
        if (!view_find(status, name, field_text(entry, "fingerprint")))
            is_whole &= json_array_insert(datasets, place, entry) == 0;
    }
    json_decref(published);
    return is_whole ? ST_OK : fail_memory();
}

static status_t list_datasets(pc_cache *cache, struct listing *listing) {
    json_t *status;
    TRY(view_status(cache, &status));
    json_t *datasets = json_object_get(status, "datasets");
    status_t result = add_published(cache, status, datasets);
    for (size_t i = 0; i < json_array_size(datasets); i++)
        list_item(listing, slice_of_text(view_short_address(datasets, i).text));
    json_decref(status);
    TRY(end_list(listing));
    return result;
}

static status_t list_keys(pc_dataset *dataset, struct listing *listing) {
    pc_keys *keys;
    TRY(pc_keys_new(dataset, &keys));
    status_t status;
    for (pc_bytes key; (status = pc_keys_next(keys, &key)) == PC_OK;)
        list_item(listing, slice_of(key.data, key.size));
    pc_keys_free(keys);
    return status == PC_MISS ? end_list(listing) : status;
}

static status_t run(struct invocation *invocation) {
    struct listing listing = {.as_json = option_given(invocation, "json")};
    const char *tag = option_value(invocation, "tag");
    if (invocation->argument_count == 0)
        return tag ? fail(ST_BAD_ARGUMENT, "--tag goes with a dataset's name")
                   : list_datasets(invocation->cache, &listing);
    pc_dataset *dataset;
    TRY(view_build(invocation->cache, invocation->arguments[0], tag, &dataset));
    status_t status = list_keys(dataset, &listing);
    pc_dataset_free(dataset);
    return status;
}

const struct command command_ls = {
    .name = "ls",
    .usage = "[NAME [--tag TAG]]",
    .summary = "List the datasets, or one dataset's keys",
    .example = "ls lj/tokens",
    .max_arguments = 1,
    .options =
        (const struct option_spec[]){{"tag", 0, "TAG", "only the rows of this build"}, JSON_OPTION, {0}},
    .run = run,
};
