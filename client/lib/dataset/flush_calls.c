/* Drops variants from this node. */
#include "builds.h"
#include "refresh.h"
#include "text.h"
#include "variant_list.h"

pc_status pc_cache_flush(pc_cache *cache, const char *name, size_t *dropped) {
    SCOPED_CALL call = {.request = {.op = OP_FLUSH, .all = !name}};
    if (name)
        TRY(identity_split(slice_of_text(name), &call.request.name, &call.request.fingerprint));
    status_t status = cache_call(cache, &call);
    size_t copies = status == ST_OK && cache->remote_client ? variant_list_drop_copies(cache, name) : 0;
    if (dropped)
        *dropped = larger(call_reply(&call)->count, copies);
    return status != ST_OK && name ? fail(status, "dataset %s: %s", QUOTE_TEXT(name), failure_text())
                                   : status;
}

static status_t flush(pc_dataset *dataset) {
    if (dataset->options.draft)
        return fail(ST_BAD_ARGUMENT, "a draft cannot be flushed; end its rebuild instead");
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    SCOPED_CALL call = {.request.op = OP_FLUSH};
    return dataset_call(dataset, &call);
}

pc_status pc_dataset_flush(pc_dataset *dataset) {
    status_t status = flush(dataset);
    TRY(status == ST_NO_DATASET ? ST_OK : dataset_blame(dataset, NO_SLICE, status));
    if (dataset->options.tag)
        builds_ignore(dataset);
    dataset->builds.tagged = NULL;
    dataset->builds.list = NULL;
    SCOPED_SNAPSHOT *snapshot = dataset_snapshot(dataset);
    if (snapshot)
        cache_log(dataset->cache,
                  "dataset %s: this node's records are gone, but reads will still find the remote's %ju; "
                  "`phonocache flush --everywhere NAME` drops those",
                  QUOTE_TEXT(dataset->name), (uintmax_t)snapshot->commit.records);
    if (dataset->is_shared && dataset->attached)
        variant_list_drop_copies(dataset->cache,
                                 FORMAT("%s@%s", dataset->name, dataset->identity.fingerprint));
    return ST_OK;
}
