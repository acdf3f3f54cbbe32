#include "catalog_load.h"

#include "catalog.h"
#include "log.h"
#include "text.h"
#include "variant_copy.h"
#include "variant_files.h"
#include "variant_json.h"

static status_t examine(struct generation *generation) {
    status_t status = environment_examine(generation->environment, &generation->totals);
    environment_close(generation->environment);
    if (status == ST_CORRUPT)
        variant_salvage(generation);
    return status == ST_CORRUPT ? ST_OK : status;
}

static void load_variant(void *context, const char *directory) {
    struct core *core = context;
    struct buffer description = {0};
    struct variant *variant = NULL;
    status_t status = variant_files_read(directory, &description);
    if (status == ST_OK)
        status = variant_from_description(core, buffer_slice(&description), &variant);
    if (status == ST_OK) {
        catalog_insert(variant);
        variant_files_sweep(directory, variant->current->id, variant->draft ? variant->draft->id : 0);
        status = examine(variant->current);
    }
    if (status == ST_OK && variant->draft)
        status = examine(variant->draft);
    if (status != ST_OK)
        log_line(LOG_ERR, "cannot load %s: %s", QUOTE_TEXT(directory), failure_text());
    if (status == ST_CORRUPT)
        variant_files_set_aside(directory);
    else if (!variant)
        core->unreadable_count++;
    buffer_fini(&description);
}

status_t catalog_load(struct core *core) {
    TRY(variant_files_scan(core->options.directory, load_variant, core));
    core->unreadable_count += variant_files_count_set_aside(core->options.directory);
    return ST_OK;
}
