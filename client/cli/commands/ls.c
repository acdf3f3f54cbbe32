#include <stdio.h>

#include "console.h"
#include "daemon_view.h"
#include "identity.h"

static bool same_name(const json_t *datasets, size_t first, size_t second) {
    return strcmp(field_text(json_array_get(datasets, first), "name"),
                  field_text(json_array_get(datasets, second), "name")) == 0;
}

/* Each line is a name that the other commands accept. */
static status_t list_datasets(pc_cache *cache) {
    json_t *status;
    TRY(view_status(cache, &status));
    const json_t *datasets = json_object_get(status, "datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        console_print(slice_of_text(field_text(dataset, "name")));
        if (same_name(datasets, i, i - 1) || same_name(datasets, i, i + 1))
            printf("@%.*s", SHORT_FINGERPRINT_LENGTH, field_text(dataset, "fingerprint"));
        putchar('\n');
    }
    json_decref(status);
    return ST_OK;
}

static status_t list_keys(pc_dataset *dataset) {
    pc_keys *keys;
    TRY(pc_keys_new(dataset, &keys));
    status_t status;
    for (pc_bytes key; (status = pc_keys_next(keys, &key)) == PC_OK;) {
        console_print(slice_of(key.data, key.size));
        putchar('\n');
    }
    pc_keys_free(keys);
    return status == PC_MISS ? ST_OK : status;
}

static status_t run(struct invocation *invocation) {
    if (invocation->argument_count == 0)
        return list_datasets(invocation->cache);
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    status_t status = list_keys(dataset);
    pc_dataset_free(dataset);
    return status;
}

const struct command command_ls = {
    .name = "ls",
    .usage = "[NAME]",
    .summary = "List the datasets, or one dataset's keys",
    .example = "ls lj/tokens",
    .max_arguments = 1,
    .run = run,
};
