#include "catalog_load.h"

#include "catalog.h"
#include "log.h"
#include "record.h"
#include "text.h"
#include "variant_copy.h"
#include "variant_files.h"
#include "variant_metadata.h"

static status_t examine(struct generation *generation) {
    status_t status = environment_examine(generation->environment, &generation->totals);
    environment_close(generation->environment);
    if (status == ST_CORRUPT)
        variant_salvage(generation);
    return status == ST_CORRUPT ? ST_OK : status;
}

/* A variant goes unlisted unless the result is ST_OK. */
static status_t read_variant(struct core *core, struct variant_files *files, struct variant **variant) {
    struct buffer metadata = {0};
    status_t status = variant_files_read(files, &metadata);
    if (status == ST_OK)
        status = variant_from_metadata(core, buffer_slice(&metadata), variant);
    buffer_fini(&metadata);
    TRY(status);
    struct variant *made = *variant;
    catalog_insert(made);
    status = strcmp(made->files.name, files->name) == 0
                 ? variant_files_sweep(files, made->current->id, made->draft ? made->draft->id : 0)
                 : fail(ST_CORRUPT, "its metadata is that of another folder");
    if (status == ST_OK)
        made->files = *files;
    else
        catalog_remove(made);
    return status;
}

static status_t examine_variant(struct variant *variant) {
    struct failure failure;
    failure_save(&failure, examine(variant->current));
    /* Commits that the metadata has not heard of may have replaced records. */
    if (!variant->revision || variant->saved_transaction != variant->current->totals.transaction) {
        variant->revision = core_new_id(variant->core);
        variant->unsaved = true;
    }
    /* The mark was lost, or the variant was copied here from another directory. */
    if (variant->evidence && data_directory_admit(variant->files.home, FORMAT_TRACED) != ST_OK)
        log_line(LOG_WARNING, "%s", failure_text());
    if (variant->draft)
        TRY(examine(variant->draft));
    return failure_restore(&failure);
}

struct loading {
    struct core *core;
    bool out_of_memory;
};

static void load_variant(void *context, struct variant_files files) {
    struct loading *loading = context;
    struct core *core = loading->core;
    struct variant *variant = NULL;
    status_t status = read_variant(core, &files, &variant);
    if (status != ST_OK || examine_variant(variant) != ST_OK)
        log_line(LOG_ERR, "cannot load %s: %s",
                 QUOTE_TEXT(data_directory_describe(files.home, files.name).text), failure_text());
    if (status == ST_CORRUPT)
        variant_files_set_aside(&files);
    else if (status != ST_OK)
        core->unreadable_count++;
    loading->out_of_memory |= status == ST_NO_MEMORY;
}

status_t catalog_load(struct core *core) {
    struct loading loading = {.core = core};
    TRY(variant_files_scan(core->options.directory, load_variant, &loading));
    /* To go on would be to answer that a sound dataset does not exist. */
    if (loading.out_of_memory)
        return fail(ST_NO_MEMORY,
                    "out of memory while loading the datasets; free some, or raise `ulimit -v`");
    core->unreadable_count += variant_files_count_set_aside(core->options.directory);
    return ST_OK;
}
