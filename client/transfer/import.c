#include "import.h"

#include <stdlib.h>

#include "checksum.h"
#include "detect.h"
#include "pack_load.h"
#include "settings_file.h"

struct import {
    pc_cache *cache;
    const struct import_options *options;
    bool incomplete;
    pc_dataset *dataset;
    struct intake intake;
};

static status_t open_dataset(const struct import *import, pc_dataset **dataset) {
    pc_dataset_options options;
    json_auto_t *config = NULL;
    TRY(value_options_read(&import->options->values, &options));
    if (import->options->config)
        TRY(settings_file_read(import->options->config, &config));
    char *text = json_dumps(config, JSON_COMPACT);
    options.config = text;
    status_t status = config && !text
                          ? fail_memory()
                          : pc_dataset_new(import->cache, import->options->name, &options, dataset);
    free(text);
    return status;
}

static status_t read_path(struct import *import, const char *path) {
    struct intake *intake = &import->intake;
    const struct format *format;
    status_t status = format_to_read(import->options->format, path, &format);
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

/* Token IDs mean nothing without their dictionary. Each imported line of labels has the dictionary's symbols
 * as its source, and the dataset NAME.dictionaries keeps them. With both, the Python integration tells labels
 * of another dictionary from labels that have no source. */
static status_t keep_dictionary(struct sink *sink, struct slice symbols) {
    const struct import *import = CONTAINER_OF(sink, struct import, intake.sink);
    pc_dataset *kept;
    pc_dataset_options options = {.size = sizeof options, .config = "{}"};
    TRY(pc_dataset_new(import->cache, FORMAT("%s.dictionaries", pc_dataset_name(import->dataset)), &options,
                       &kept));
    struct formatted key = text_format("%016jx", (uintmax_t)checksum_64(symbols, 0));
    status_t status = pc_put(kept, (pc_query){.key = pc_text(key.text)},
                             &(pc_value){.kind = PC_BYTES, .as.bytes = {symbols.data, symbols.size}});
    pc_dataset_free(kept);
    return status;
}

static status_t import_files(struct import *import) {
    const struct import_options *options = import->options;
    TRY(open_dataset(import, &import->dataset));
    TRY(intake_init(&import->intake, import->dataset, options->check_only, options->reporter));
    struct sink *sink = &import->intake.sink;
    sink->root = options->root;
    sink->tsv = options->tsv;
    sink->dictionary = options->dictionary;
    sink->keep_dictionary = options->check_only ? NULL : keep_dictionary;
    for (size_t i = 0; i < options->path_count; i++)
        TRY(read_path(import, options->paths[i]));
    return intake_flush(&import->intake);
}

static status_t import_packs(struct import *import) {
    SCOPED(pack_set_fini) struct pack_set set = {0};
    const struct import_options *options = import->options;
    if (options->config)
        return fail(ST_BAD_ARGUMENT, "a pack has its own config, so --config does not apply");
    if (options->values.vocab_size)
        return fail(ST_BAD_ARGUMENT, "a pack is loaded as it is, so --vocab-size does not apply");
    for (size_t i = 0; i < options->path_count; i++)
        TRY(pack_set_add(&set, options->paths[i]));
    TRY(pack_set_check_alike(&set, options->check_only));
    const struct pack_file *files = pack_set_file(&set, 0);
    size_t count = pack_set_count(&set);
    if (options->check_only) {
        TRY(pack_check(files, count, options->reporter));
        for (size_t i = 0; i < count; i++)
            import->intake.counts.stored += files[i].count;
    } else {
        pc_dataset_options values;
        TRY(value_options_read(&options->values, &values));
        TRY(pack_file_dataset(files, import->cache, options->name, values, &import->dataset));
        TRY(pack_load(import->cache, files, count, import->dataset, options->reporter,
                      &import->intake.counts));
    }
    import->incomplete = !pack_set_report_missing(&set, options->reporter);
    return ST_OK;
}

static status_t import_all(struct import *import) {
    const struct import_options *options = import->options;
    const struct format *format;
    status_t status = format_to_read(options->format, options->paths[0], &format);
    if (status == ST_BAD_ARGUMENT)
        return status;
    bool packs = status == ST_OK && format_is_pack(format);
    if (packs && !options->check_only)
        reporter_stage(options->reporter, STAGE_LOADING_PACKS);
    if (!options->check_only)
        TRY(pc_cache_ping(import->cache));
    TRY(packs ? import_packs(import) : import_files(import));
    options->summary(options->context, &import->intake.counts, options->check_only ? NULL : import->dataset);
    if (import->intake.counts.skipped)
        return fail(ST_BAD_VALUE, "fix what is listed above%s",
                    options->check_only || !import->intake.counts.stored ? "" : "; the rest is stored");
    return import->incomplete ? fail(ST_BAD_VALUE, "the dataset is incomplete without the missing shards")
                              : ST_OK;
}

status_t import_paths(pc_cache *cache, const struct import_options *options) {
    struct import import = {.cache = cache, .options = options};
    status_t status = import_all(&import);
    intake_fini(&import.intake);
    pc_dataset_free(import.dataset);
    return status;
}
