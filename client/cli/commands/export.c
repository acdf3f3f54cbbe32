#include "export.h"

#include "command.h"
#include "terminal/console.h"

static status_t run(struct invocation *invocation) {
    struct export_options options = {.name = invocation->arguments[0],
                                     .path = invocation->arguments[1],
                                     .format = option_value(invocation, "format"),
                                     .field = option_value(invocation, "field"),
                                     .uncompressed = option_given(invocation, "uncompressed"),
                                     .reporter = &terminal_reporter};
    return export_dataset(invocation->cache, &options);
}

const struct command command_export = {
    .name = "export",
    .usage = "NAME PATH",
    .summary = "Write a dataset as a pack, a folder of .npy, safetensors or Kaldi",
    .example = "export lj/tokens tokens.pack",
    .min_arguments = 2,
    .max_arguments = 2,
    .options =
        (const struct option_spec[]){
            {"format", 0, "F", "pack, npy, safetensors or ark (default: by the suffix, else npy)"},
            {"field", 0, "NAME", "take this array out of each dict, or this index of each tuple"},
            {"uncompressed", 0, NULL, "decode a pack's compressed records"},
            {0}},
    .run = run,
};
