#include "command.h"
#include "npy.h"
#include "value_text.h"

static status_t deliver(const pc_value *value, const char *output, bool as_json) {
    if (!output) {
        (as_json ? value_print_json : value_print)(value);
        return ST_OK;
    }
    if (value->kind != PC_ARRAY)
        return fail(ST_BAD_VALUE,
                    "the value is not one array, which is all that .npy can hold; leave out -o to print it");
    return npy_write(output, &value->as.array);
}

static status_t run(struct invocation *invocation) {
    pc_dataset *dataset;
    TRY(pc_dataset_new(invocation->cache, invocation->arguments[0], NULL, &dataset));
    pc_record *record = NULL;
    status_t status = pc_dataset_attach(dataset);
    if (status == ST_OK)
        status = pc_get(dataset, (pc_query){.key = pc_text(invocation->arguments[1])}, &record);
    if (status == ST_OK)
        status = deliver(pc_record_value(record), option_value(invocation, "output"),
                         option_given(invocation, "json"));
    pc_record_free(record);
    pc_dataset_free(dataset);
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
    .run = run,
};
