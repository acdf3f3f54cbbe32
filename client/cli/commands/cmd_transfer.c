/* `import` and `export`. */
#include <unistd.h>

#include "command.h"
#include "export.h"
#include "import.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"

static void print_import_summary(void *invocation, const struct intake_counts *counts,
                                 const pc_dataset *dataset) {
    if (!option_given(invocation, "json")) {
        console_print_line(intake_summary(counts, dataset).text);
        return;
    }
    console_print_json(
        json_pack("{s:s?, s:s?, s:I, s:I, s:I, s:I}", "name", dataset ? pc_dataset_name(dataset) : NULL,
                  "fingerprint", dataset ? pc_dataset_fingerprint(dataset) : NULL, "stored",
                  (json_int_t)counts->stored, "unchanged", (json_int_t)counts->unchanged, "repeated",
                  (json_int_t)counts->repeated, "skipped", (json_int_t)counts->skipped));
}

static status_t run_import(struct invocation *invocation) {
    bool check_only = option_given(invocation, "check");
    bool named =
        !check_only || (invocation->argument_count > 1 && access(invocation->arguments[0], F_OK) != 0);
    if (named && invocation->argument_count == 1)
        return fail(ST_BAD_ARGUMENT, "name a dataset and then a path, or pass --check");
    if (named)
        TRY(argument_check_name(invocation));
    /* It may as well be a mistyped path, whose files would go unchecked. */
    if (named && check_only)
        console_say("there is no file %s, so it is taken as the dataset's name",
                    QUOTE_TEXT(invocation->arguments[0]));
    if (!check_only)
        interrupt_advise("the records stored so far are kept, and the same command resumes the import");
    struct import_options options = {.name = named ? invocation->arguments[0] : "checked",
                                     .paths = invocation->arguments + named,
                                     .path_count = invocation->argument_count - named,
                                     .format = option_value(invocation, "format"),
                                     .config = option_value(invocation, "config"),
                                     .root = option_value(invocation, "root"),
                                     .tsv = option_value(invocation, "tsv"),
                                     .dictionary = option_value(invocation, "dict"),
                                     .values = {VALUE_OPTIONS(OPTION_GIVEN)},
                                     .check_only = check_only,
                                     .reporter = &terminal_reporter,
                                     .summary = print_import_summary,
                                     .context = invocation};
    return import_paths(invocation->cache, &options);
}

const struct command command_import = {
    .name = "import",
    .usage = "NAME PATH... | --check PATH...",
    .summary = "Store an existing cache, archive or pack",
    .example = "import lj/f0 ./f0_cache --allow-nonfinite",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options =
        (const struct option_spec[]){
            {"format", 0, "F", "npy, plain, pack, ark, scp, text_int, espnet, idx, labels or safetensors"},
            {"check", 0, NULL, "name the bad files, and store nothing"},
            {"config", 0, "FILE", "JSON: the config that these values were made with"},
            {"root", 0, "DIR", "where relative paths in a list start"},
            {"tsv", 0, "FILE", "for fairseq: the list whose paths are the keys"},
            {"dict", 0, "FILE", "for fairseq: the dictionary that gives token IDs"},
            VALUE_OPTIONS(OPTION_SPEC) JSON_OPTION,
            {0}},
    .run = run_import,
};

static status_t run_export(struct invocation *invocation) {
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
    .run = run_export,
};
