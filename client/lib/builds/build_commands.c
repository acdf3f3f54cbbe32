/* What `status` says of builds, and dropping them. */
#include <stdlib.h>

#include "attach.h"
#include "build_list.h"
#include "json_fields.h"
#include "sharing.h"

/* The job is this very moment, so all changes count. */
static status_t open_to_check(pc_cache *cache, const json_t *entry, const char *tag, pc_dataset **dataset) {
    SCOPED_MEMORY char *config = json_dumps(json_object_get(entry, "config"), JSON_COMPACT | JSON_ENCODE_ANY);
    TRY(config ? dataset_new(cache, field_text(entry, "name"), config, tag, dataset) : fail_memory());
    pc_dataset_inspect(*dataset);
    pc_dataset_hurry(*dataset);
    sharing_keep_local(*dataset);
    (*dataset)->options.unchecked = false;
    (*dataset)->builds.since = UINT64_MAX;
    return ST_OK;
}

static json_t *describe_head(const char *tag, const json_t *head) {
    return json_pack("{s:s, s:I, s:s}", "tag", tag, "rows", (json_int_t)head_sum(head, "rows"), "state",
                     head_lacking(head)       ? "unfinished"
                     : head_is_finished(head) ? "finished"
                                              : "failed");
}

void builds_report_published(json_t *entry) {
    json_t *reports = json_array();
    const char *tag;
    json_t *head;
    json_object_foreach (json_object_get(json_object_get(entry, "evidence"), BUILDS_KEY), tag, head)
        if (!head_is_dropped(head))
            json_array_append_new(reports, describe_head(tag, head));
    json_object_set_new(entry, BUILDS_KEY, reports);
    json_object_del(entry, "evidence");
}

static status_t report_build(pc_cache *cache, const json_t *entry, const struct listed_build *build,
                             size_t checked_rows, json_t *reports) {
    const json_t *head = build->head;
    SCOPED_DATASET *dataset = NULL;
    status_t status = head_is_finished(head) ? open_to_check(cache, entry, build->tag, &dataset) : ST_MISS;
    if (status == ST_OK)
        status = builds_check_sample(dataset, checked_rows);
    json_t *report = describe_head(build->tag, head);
    if (status == ST_STALE || status == ST_CORRUPT)
        json_object_update_new(report,
                               json_pack("{s:s, s:o*}", "state", status == ST_STALE ? "stale" : "damaged",
                                         "cause", json_string(failure_cause())));
    if (json_array_append_new(reports, report) != 0)
        return fail_memory();
    return status == ST_INTERRUPTED ? status : ST_OK;
}

static status_t report_dataset(pc_cache *cache, json_t *entry, size_t checked_rows) {
    SCOPED_DATASET *dataset = NULL;
    struct build_list *list;
    json_auto_t *reports = json_array();
    TRY(open_to_check(cache, entry, NULL, &dataset));
    status_t status = build_list_of(dataset, false, &list);
    for (size_t i = status == ST_OK ? list->count : 0; i-- > 0 && status == ST_OK;)
        status = report_build(cache, entry, &list->builds[i], checked_rows, reports);
    TRY(status == ST_NO_DATASET || status == ST_UNAVAILABLE ? ST_OK : status);
    return json_object_set(entry, BUILDS_KEY, reports) == 0 ? ST_OK : fail_memory();
}

status_t builds_report(pc_cache *cache, json_t *status, size_t checked_rows) {
    json_t *datasets = json_object_get(status, "datasets");
    for (size_t i = 0; i < json_array_size(datasets); i++)
        TRY(report_dataset(cache, json_array_get(datasets, i), checked_rows));
    return ST_OK;
}

static status_t drop(pc_dataset *dataset) {
    struct listed_build *build;
    TRY(build_of_tag(dataset, &build));
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    TRY(builds_begin(dataset, &lock, &heads));
    const char *tag = build ? build->tag : TAG_OF_OLD_RECORDS;
    json_auto_t *dropped = json_pack("{s:o}", tag, head_dropped(json_object_get(heads, tag)));
    return dropped ? builds_store(dataset, dropped) : fail_memory();
}

status_t builds_drop(pc_dataset *dataset) {
    TRY(dataset_blame(dataset, NO_SLICE, dataset_attach(dataset, EFFORT_PERSIST)));
    SCOPED_DATASET *own = NULL;
    TRY(dataset_new(dataset->cache, dataset->name, dataset->config, dataset->options.tag, &own));
    return dataset_blame(own, NO_SLICE, drop(own));
}
