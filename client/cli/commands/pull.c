#include "command.h"
#include "daemon_view.h"
#include "publisher.h"
#include "report/report.h"
#include "terminal/console.h"

static status_t run(struct invocation *invocation) {
    TRY(command_check_remote(invocation));
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    struct progress progress;
    struct transfer transfer = publisher_transfer(&progress, &terminal_reporter, "fetching");
    status_t status = sharing_pull(dataset, &transfer);
    if (status == ST_OK)
        report_transfer(dataset, "fetched", &transfer, option_given(invocation, "json"));
    pc_dataset_free(dataset);
    return status;
}

const struct command command_pull = {
    .name = "pull",
    .usage = "NAME",
    .summary = "Fetch and check all of a dataset's records from the remote",
    .example = "pull lj/mels",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = (const struct option_spec[]){JSON_OPTION, {0}},
    .run = run,
};
