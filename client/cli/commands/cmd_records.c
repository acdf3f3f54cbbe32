/* `ls`, `show`, `get` and `put`. */
#include <stdio.h>

#include "command.h"
#include "command_line.h"
#include "daemon_view.h"
#include "npy.h"
#include "report/report.h"
#include "sharing.h"
#include "terminal/console.h"
#include "text.h"
#include "value_options.h"
#include "value_text.h"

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
    console_print(item);
    putchar('\n');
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
    json_auto_t *status = NULL;
    TRY(view_status(cache, &status));
    json_t *datasets = json_object_get(status, "datasets");
    status_t result = add_published(cache, status, datasets);
    for (size_t i = 0; i < json_array_size(datasets); i++)
        list_item(listing, slice_of_text(view_short_address(datasets, i).text));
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

static status_t run_ls(struct invocation *invocation) {
    struct listing listing = {.as_json = option_given(invocation, "json")};
    const char *tag = option_value(invocation, "tag");
    if (invocation->argument_count == 0)
        return tag ? fail(ST_BAD_ARGUMENT, "--tag goes with a dataset's name")
                   : list_datasets(invocation->cache, &listing);
    SCOPED_DATASET *dataset = NULL;
    TRY(view_build(invocation->cache, invocation->arguments[0], tag, &dataset));
    return list_keys(dataset, &listing);
}

const struct command command_ls = {
    .name = "ls",
    .usage = "[NAME [--tag TAG]]",
    .summary = "List the datasets, or one dataset's keys",
    .example = "ls lj/tokens",
    .max_arguments = 1,
    .options =
        (const struct option_spec[]){{"tag", 0, "TAG", "only the rows of this build"}, JSON_OPTION, {0}},
    .run = run_ls,
};

static status_t run_show(struct invocation *invocation) {
    double axis = -1;
    TRY(command_line_number("axis", option_value(invocation, "axis"), 0, PC_MAX_DIMENSIONS - 1, &axis));
    struct show_options options = {option_value(invocation, "field"), (int)axis,
                                   option_given(invocation, "json")};
    SCOPED_DATASET *dataset = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    return invocation->argument_count > 1 ? report_record(dataset, invocation->arguments[1], &options)
                                          : report_lengths(dataset, &options);
}

const struct command command_show = {
    .name = "show",
    .usage = "NAME [KEY]",
    .summary = "Draw a dataset's lengths, or one record",
    .example = "show lj/tokens LJ001-0001",
    .min_arguments = 1,
    .max_arguments = 2,
    .options = (const struct option_spec[]){{"field", 0, "NAME", "only this part of a dict or tuple"},
                                            {"axis", 0, "N", "the axis that is time (default: a guess)"},
                                            JSON_OPTION,
                                            {0}},
    .run = run_show,
};

static status_t print_or_save(const pc_value *value, const char *output, bool as_json) {
    if (!output) {
        (as_json ? value_print_json : value_print)(value);
        return ST_OK;
    }
    if (value->kind != PC_ARRAY)
        return fail(ST_BAD_VALUE,
                    "the value is not one array, which is all that .npy can hold; leave out -o to print it");
    return npy_write(output, &value->as.array);
}

static status_t run_get(struct invocation *invocation) {
    SCOPED_DATASET *dataset = NULL;
    pc_record *record;
    TRY(pc_dataset_new(invocation->cache, invocation->arguments[0], NULL, &dataset));
    TRY(pc_dataset_attach(dataset));
    TRY(pc_get(dataset, (pc_query){.key = pc_text(invocation->arguments[1])}, &record));
    status_t status = print_or_save(pc_record_value(record), option_value(invocation, "output"),
                                    option_given(invocation, "json"));
    pc_record_free(record);
    return status;
}

const struct command command_get = {
    .name = "get",
    .usage = "NAME KEY [-o FILE.npy]",
    .summary = "Print one record, or save it as .npy",
    .example = "get lj/tokens LJ001-0001",
    .min_arguments = 2,
    .max_arguments = 2,
    .options =
        (const struct option_spec[]){
            {"output", 'o', "FILE.npy", "save the array instead of printing it"}, JSON_OPTION, {0}},
    .run = run_get,
};

static status_t put_array(const struct invocation *invocation, const pc_array *array) {
    SCOPED_DATASET *dataset = NULL;
    pc_dataset_options options;
    TRY(value_options_read(&(struct value_options){VALUE_OPTIONS(OPTION_GIVEN)}, &options));
    TRY(pc_cache_ping(invocation->cache));
    TRY(pc_dataset_new(invocation->cache, invocation->arguments[0], &options, &dataset));
    return pc_put(dataset, (pc_query){.key = pc_text(invocation->arguments[1])},
                  &(pc_value){.kind = PC_ARRAY, .as.array = *array});
}

static status_t run_put(struct invocation *invocation) {
    struct held_array file = {0};
    status_t status = npy_read(&file, invocation->arguments[2]);
    if (status == ST_OK)
        status = put_array(invocation, &file.array);
    else
        blame_file(invocation->arguments[2], status);
    held_array_fini(&file);
    return status;
}

const struct command command_put = {
    .name = "put",
    .usage = "NAME KEY FILE.npy",
    .summary = "Store one array from a .npy file",
    .example = "put lj/f0 LJ001-0001 LJ001-0001.npy",
    .min_arguments = 3,
    .max_arguments = 3,
    .options = (const struct option_spec[]){VALUE_OPTIONS(OPTION_SPEC){0}},
    .run = run_put,
};
