#include "command.h"
#include "command_line.h"
#include "daemon_view.h"
#include "report/report.h"

static status_t run(struct invocation *invocation) {
    double axis = -1;
    TRY(command_line_number("axis", option_value(invocation, "axis"), 0, PC_MAX_DIMENSIONS - 1, &axis));
    struct show_options options = {option_value(invocation, "field"), (int)axis,
                                   option_given(invocation, "json")};
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    status_t status = invocation->argument_count > 1
                          ? report_record(dataset, invocation->arguments[1], &options)
                          : report_lengths(dataset, &options);
    pc_dataset_free(dataset);
    return status;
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
    .run = run,
};
