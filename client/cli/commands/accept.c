#include "command.h"
#include "daemon_view.h"
#include "evidence_match.h"
#include "following.h"
#include "identity.h"
#include "terminal/console.h"

/* Of the variants that were started after this one, the latest that a function has to itself. */
static const json_t *find_newer(const json_t *entries, const char *fingerprint) {
    const json_t *newest = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        bool counts = strcmp(field_text(entry, "fingerprint"), fingerprint) == 0 ||
                      json_is_true(json_object_get(json_object_get(entry, "evidence"), "chosen"));
        if (counts && field_number(entry, "first_generation") >= field_number(newest, "first_generation"))
            newest = entry;
    }
    return strcmp(field_text(newest, "fingerprint"), fingerprint) == 0 ? NULL : newest;
}

/* The newer variant may be flushed, and its code is known only by the sets of files in its evidence. */
static status_t keep_sets(pc_dataset *dataset, const json_t *newer) {
    json_auto_t *own = NULL;
    TRY(evidence_read(dataset, &own));
    evidence_join_sets(own, newer);
    json_auto_t *fields = json_pack("{s:O}", "sets", json_object_get(own, "sets"));
    return fields ? evidence_amend(dataset, fields) : ST_OK;
}

static status_t accept_change(pc_cache *cache, pc_dataset *dataset) {
    const char *name = pc_dataset_name(dataset);
    const char *fingerprint = pc_dataset_fingerprint(dataset);
    json_auto_t *entries = NULL;
    TRY(variants_list(cache, name, true, &entries));
    const json_t *newer = find_newer(entries, fingerprint);
    status_t status = evidence_accept(dataset, json_object_get(newer, "evidence"));
    if (status != ST_OK)
        return fail(status, "dataset %s: %s", QUOTE_TEXT(name), failure_text());
    TRY(keep_sets(dataset, json_object_get(newer, "evidence")));
    struct formatted code =
        newer ? text_format("@%.*s", SHORT_FINGERPRINT_LENGTH, field_text(newer, "fingerprint"))
              : text_format("the next run that differs");
    console_print_line(FORMAT("%s@%.*s will serve the code of %s, if a spot check agrees", name,
                              SHORT_FINGERPRINT_LENGTH, fingerprint, code.text));
    return ST_OK;
}

static status_t run(struct invocation *invocation) {
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    /* By its name alone, a variant with a config can only be read. */
    pc_dataset *named = NULL;
    status_t status =
        view_dataset(invocation->cache,
                     FORMAT("%s@%s", pc_dataset_name(dataset), pc_dataset_fingerprint(dataset)), &named);
    if (status == ST_OK)
        status = accept_change(invocation->cache, named);
    pc_dataset_free(named);
    pc_dataset_free(dataset);
    return status;
}

const struct command command_accept = {
    .name = "accept",
    .usage = "NAME@FINGERPRINT",
    .summary = "Keep a variant's records after a change that you know to be harmless",
    .example = "accept lj/tokens@3fa2",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
};
