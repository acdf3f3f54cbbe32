#include "command.h"
#include "npy.h"
#include "text.h"
#include "value_options.h"

static status_t store(const struct invocation *invocation, const pc_array *array) {
    pc_dataset *dataset;
    pc_dataset_options options;
    TRY(value_options_read(&(struct value_options){VALUE_OPTIONS(OPTION_GIVEN)}, &options));
    TRY(pc_cache_ping(invocation->cache));
    TRY(pc_dataset_new(invocation->cache, invocation->arguments[0], &options, &dataset));
    status_t status = pc_put(dataset, (pc_query){.key = pc_text(invocation->arguments[1])},
                             &(pc_value){.kind = PC_ARRAY, .as.array = *array});
    pc_dataset_free(dataset);
    return status;
}

static status_t run(struct invocation *invocation) {
    struct held_array file = {0};
    status_t status = npy_read(&file, invocation->arguments[2]);
    if (status == ST_OK)
        status = store(invocation, &file.array);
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
    .run = run,
};
