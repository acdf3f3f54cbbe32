#include <stdlib.h>
#include <unistd.h>

#include "command.h"
#include "detect.h"
#include "pack_load.h"
#include "settings_file.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "text.h"

struct import {
    const struct invocation *invocation;
    const char *name;
    char **paths;
    size_t path_count;
    bool check_only, incomplete;
    pc_dataset *dataset;
    struct intake intake;
};

static status_t open_dataset(const struct import *import, pc_dataset **dataset) {
    pc_dataset_options options;
    json_t *config = NULL;
    TRY(option_dataset(import->invocation, &options));
    if (option_given(import->invocation, "config"))
        TRY(settings_file_read(option_value(import->invocation, "config"), &config));
    char *text = json_dumps(config, JSON_COMPACT);
    options.config = text;
    status_t status = config && !text
                          ? fail_memory()
                          : pc_dataset_new(import->invocation->cache, import->name, &options, dataset);
    free(text);
    json_decref(config);
    return status;
}

static status_t read_path(struct import *import, const char *path) {
    struct intake *intake = &import->intake;
    const struct format *format;
    status_t status = format_to_read(option_value(import->invocation, "format"), path, &format);
    if (status == ST_OK && format_is_pack(format))
        return fail(ST_BAD_ARGUMENT,
                    "packs have a config of their own, so import them apart from other files");
    uint64_t before = intake->progress.done + intake->counts.skipped + intake->counts.repeated;
    if (status == ST_OK)
        status = format->read(&intake->sink, path);
    if (status == ST_OK && before == intake->progress.done + intake->counts.skipped + intake->counts.repeated)
        status = fail(ST_BAD_VALUE, "it is empty: it holds no entry");
    if (status == ST_OK || status == ST_BAD_ARGUMENT || intake->failed)
        return status;
    intake->sink.skip(&intake->sink, path, NO_SLICE);
    return ST_OK;
}

static status_t import_files(struct import *import) {
    TRY(open_dataset(import, &import->dataset));
    TRY(intake_init(&import->intake, import->dataset, import->check_only));
    struct sink *sink = &import->intake.sink;
    sink->root = option_value(import->invocation, "root");
    sink->tsv = option_value(import->invocation, "tsv");
    sink->dictionary = option_value(import->invocation, "dict");
    for (size_t i = 0; i < import->path_count; i++)
        TRY(read_path(import, import->paths[i]));
    return intake_flush(&import->intake);
}

static status_t import_packs(struct import *import, struct pack_set *set) {
    if (option_given(import->invocation, "config"))
        return fail(ST_BAD_ARGUMENT, "a pack has its own config, so --config does not apply");
    if (option_given(import->invocation, "vocab-size"))
        return fail(ST_BAD_ARGUMENT, "a pack is loaded as it is, so --vocab-size does not apply");
    for (size_t i = 0; i < import->path_count; i++)
        TRY(pack_set_add(set, import->paths[i]));
    TRY(pack_set_check_alike(set, import->check_only));
    const struct pack_file *files = pack_set_file(set, 0);
    size_t count = pack_set_count(set);
    if (import->check_only) {
        TRY(pack_check(files, count));
        for (size_t i = 0; i < count; i++)
            import->intake.counts.stored += files[i].count;
    } else {
        TRY(pack_file_dataset(files, import->invocation->cache, import->name,
                              option_given(import->invocation, "shared"), &import->dataset));
        TRY(pack_load(files, count, import->dataset, &import->intake.counts));
    }
    import->incomplete = !pack_set_report_missing(set);
    return ST_OK;
}

static status_t import_all(struct import *import) {
    const struct format *format;
    status_t status = format_to_read(option_value(import->invocation, "format"), import->paths[0], &format);
    if (status == ST_BAD_ARGUMENT)
        return status;
    bool packs = status == ST_OK && format_is_pack(format);
    /* Packs for an empty dataset are stored all together or not at all. */
    if (packs && !import->check_only)
        interrupt_advise("the same command loads the packs again, and completes the import");
    if (!import->check_only)
        TRY(pc_cache_ping(import->invocation->cache));
    struct pack_set set = {0};
    status = packs ? import_packs(import, &set) : import_files(import);
    pack_set_fini(&set);
    TRY(status);
    intake_print_summary(&import->intake.counts, import->check_only ? NULL : import->dataset, stdout,
                         option_given(import->invocation, "json"));
    if (import->intake.counts.skipped)
        return fail(ST_BAD_VALUE, "%ju skipped, as listed above%s", (uintmax_t)import->intake.counts.skipped,
                    import->check_only || !import->intake.counts.stored ? "" : "; the rest is stored");
    return import->incomplete ? fail(ST_BAD_VALUE, "the dataset is incomplete without the missing shards")
                              : ST_OK;
}

static status_t run(struct invocation *invocation) {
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
    struct import import = {.invocation = invocation,
                            .name = named ? invocation->arguments[0] : "checked",
                            .paths = invocation->arguments + named,
                            .path_count = invocation->argument_count - named,
                            .check_only = check_only};
    status_t status = import_all(&import);
    intake_fini(&import.intake);
    pc_dataset_free(import.dataset);
    return status;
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
            VALUE_OPTIONS,
            JSON_OPTION,
            {0}},
    .run = run,
};
