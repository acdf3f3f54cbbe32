#include "attach.h"

#include "canonical.h"
#include "job.h"
#include "text.h"
#include "variant_choice.h"
#include "variant_list.h"

static status_t ask_daemon(pc_dataset *dataset, enum effort effort, struct buffer *config) {
    SCOPED_CALL call = {.request.op = OP_OPEN, .effort = effort};
    dataset_name_in(dataset, &call.request);
    TRY(cache_call(dataset->cache, &call));
    buffer_append(config, call_reply(&call)->config.data, call_reply(&call)->config.size);
    return ST_OK;
}

/* If the builds cannot tell the variants apart either, the first message stands, which lists them. */
static status_t find_config(pc_dataset *dataset, enum effort effort, struct buffer *config) {
    status_t status = ask_daemon(dataset, effort, config);
    if (dataset->is_shared && (status == ST_OK || status == ST_NO_DATASET))
        status = variant_list_choose(dataset, effort, config);
    if (status != ST_AMBIGUOUS || dataset->prefix[0])
        return status;
    struct failure ambiguous;
    failure_save(&ambiguous, status);
    status = variant_choose_by_builds(dataset, effort, config);
    return status == ST_AMBIGUOUS ? failure_restore(&ambiguous) : status;
}

status_t dataset_attach(pc_dataset *dataset, enum effort effort) {
    if (dataset->attached)
        return ST_OK;
    SCOPED_BUFFER config = {0};
    TRY(find_config(dataset, dataset_effort(dataset, effort), &config));
    TRY(buffer_status(&config));
    bool is_bare_name = !dataset->prefix[0];
    TRY(dataset_set_config(dataset, buffer_slice(&config),
                           is_bare_name && !slice_is(buffer_slice(&config), NO_CONFIG)));
    if (is_bare_name && dataset->builds.project)
        job_note_choice(dataset, "", dataset->identity.fingerprint);
    return ST_OK;
}

status_t dataset_attach_to_store(pc_dataset *dataset, enum effort effort) {
    status_t status = dataset_attach(dataset, effort);
    if (status == ST_NO_DATASET && !dataset->prefix[0])
        status = dataset_set_config(dataset, slice_of_text(NO_CONFIG), false);
    if (status == ST_OK && dataset->read_only)
        return fail(ST_AMBIGUOUS,
                    "it has a config, and these values may come from another; to store, give the config or "
                    "the name %s",
                    QUOTE_TEXT(FORMAT("%s@%.*s", dataset->name, SHORT_FINGERPRINT_LENGTH,
                                      dataset->identity.fingerprint)));
    return status;
}
