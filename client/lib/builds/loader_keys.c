/* The rows that a loader takes if it is given no keys: those of one finished build. */
#include <unistd.h>

#include "build_keys.h"
#include "freshness.h"
#include "job.h"
#include "stored_keys.h"
#include "tags.h"
#include "variant_choice.h"

struct search {
    pc_dataset *dataset;
    const struct listed_build *build;
};

static status_t find_in(void *context, const struct noted_row *row) {
    const struct search *search = context;
    return build_find_row(search->dataset, search->build, row->key, true, &(struct noted_row){0});
}

/* ST_MISS if it does not. */
static status_t holds_rows_of(pc_dataset *dataset, const struct listed_build *build,
                              const struct listed_build *other) {
    if (build == other)
        return ST_OK;
    if (head_lacking(other->head))
        return ST_MISS;
    if (head_sum(other->head, "rows") > head_sum(build->head, "rows"))
        return ST_MISS;
    return head_sum(other->head, "keys") == head_sum(build->head, "keys")
               ? ST_OK
               : build_visit_rows(dataset, other, SIZE_MAX, find_in, &(struct search){dataset, build});
}

static uint64_t first_lacking(const struct listed_build *build) {
    uint64_t index = 0;
    for (const json_t *part;
         (part = json_object_get(json_object_get(build->head, "parts"), FORMAT("%ju", (uintmax_t)index))) &&
         !field_number(part, "open");)
        index++;
    return index;
}

static status_t check_finished(pc_dataset *dataset, const struct listed_build *build) {
    if (head_is_finished(build->head))
        return ST_OK;
    uint64_t lacking = head_lacking(build->head);
    uint64_t bad = head_sum(build->head, "bad");
    uint64_t stored;
    TRY(dataset_count_stored(dataset, &stored));
    uint64_t rows = head_sum(build->head, "rows");
    uint64_t planned = field_number(build->head, "planned");
    struct formatted how =
        !lacking ? text_format("has failed on %ju of its %ju rows; fix or skip those, and", (uintmax_t)bad,
                               (uintmax_t)(bad + rows))
        : build->shards > 1
            ? text_format("lacks %ju of its %ju shards, and has %ju%s rows; with --shard %ju/%ju, and each "
                          "other that it lacks,",
                          (uintmax_t)lacking, (uintmax_t)build->shards, (uintmax_t)rows,
                          planned ? FORMAT(" of %ju", (uintmax_t)planned) : "",
                          (uintmax_t)first_lacking(build), (uintmax_t)build->shards)
            : text_format("has not finished: the dataset has %ju record%s%s; wait for it, or",
                          (uintmax_t)stored, plural(stored),
                          planned ? FORMAT(", and the build has %ju rows", (uintmax_t)planned) : "");
    return fail(ST_MISS, "its build %s %s %s", QUOTE_TEXT(build->tag), how.text,
                build_advice(dataset, build, false).text);
}

/* A build whose tag is newer than the job is none of its concern. */
static bool concerns(const struct listed_build *build, uint64_t horizon) {
    return field_number(build->head, "created") <= horizon;
}

/* The same manifest, in a place that the project has left. */
static bool has_moved(const struct listed_build *other, const struct listed_build *build) {
    return build != other &&
           json_equal(json_object_get(other->head, "given"), json_object_get(build->head, "given")) &&
           other->tag[0] == '/' && access(other->tag, F_OK) != 0 && access(build->tag, F_OK) == 0;
}

static status_t find_whole(pc_dataset *dataset, struct build_list *list, struct listed_build **found) {
    uint64_t horizon = 0;
    for (size_t i = 0; i < list->count && !horizon; i++)
        horizon = concerns(&list->builds[i], job_horizon(dataset)) ? job_horizon(dataset) : 0;
    horizon = horizon ? horizon : UINT64_MAX;
    for (struct listed_build *build = list->builds; build < list->builds + list->count; build++) {
        if (!concerns(build, horizon))
            continue;
        TRY(check_finished(dataset, *found = build));
        status_t status = ST_OK;
        for (size_t i = 0; i < list->count && status == ST_OK; i++)
            status = concerns(&list->builds[i], horizon) && !has_moved(&list->builds[i], build)
                         ? holds_rows_of(dataset, build, &list->builds[i])
                         : ST_OK;
        if (status != ST_MISS)
            return status == ST_OK ? variant_check_left_behind(dataset, list->heads) : status;
        if (build->started <= horizon)
            break;
    }
    SCOPED_BUFFER tags = {0};
    heads_describe(list->heads, &tags);
    failure_set(
        "it has builds with different rows: %s. Choose one with tag=, take all with keys=dataset, or drop "
        "one with `phonocache flush %s --tag TAG`",
        buffer_text(&tags), dataset->name);
    return ST_AMBIGUOUS;
}

/* NULL if the variant has no build. */
static status_t find_default(pc_dataset *dataset, struct listed_build **build) {
    struct build_list *list;
    TRY(build_of_tag(dataset, build));
    if (*build)
        return check_finished(dataset, *build);
    status_t status = dataset->builds.is_ignored ? ST_NO_DATASET : build_list_of(dataset, true, &list);
    return status == ST_NO_DATASET          ? ST_OK
           : status == ST_OK && list->count ? find_whole(dataset, list, build)
                                            : status;
}

status_t builds_check_whole(pc_dataset *dataset) {
    return dataset_blame(dataset, NO_SLICE, find_default(dataset, &(struct listed_build *){0}));
}

struct unbuilt {
    pc_dataset *dataset;
    bool without_stale;
    pc_key_list *keys;
};

static status_t add_unbuilt(void *context, size_t index, const struct record *head) {
    (void)index;
    const struct unbuilt *unbuilt = context;
    status_t status = unbuilt->without_stale ? freshness_of_record(unbuilt->dataset, head) : ST_OK;
    if (status != ST_OK)
        return status == ST_STALE ? ST_OK : status;
    return pc_key_list_add(unbuilt->keys, bytes_of_slice(head->key));
}

static status_t add_default(pc_dataset *dataset, bool without_stale, pc_key_list *keys) {
    struct listed_build *build;
    TRY(find_default(dataset, &build));
    if (build && dataset->options.tag)
        return build_keys_add_tagged(dataset, build, keys);
    const struct build_list *list = dataset->builds.list;
    if (!without_stale && !(list && json_object_size(list->heads)))
        return key_list_add_stored(keys, dataset);
    TRY(build ? build_add_keys(dataset, build, SIZE_MAX, keys) : ST_OK);
    uint64_t stored;
    TRY(dataset_count_stored(dataset, &stored));
    /* Then there is nothing else, or else a row lacks its record, which the loader will say. */
    if (stored != pc_key_list_count(keys))
        TRY(build_keys_visit_unbuilt(dataset, add_unbuilt, &(struct unbuilt){dataset, without_stale, keys}));
    return key_list_sort(keys);
}

status_t builds_default_keys(pc_dataset *dataset, bool without_stale, pc_key_list *keys) {
    dataset->warned_unknown = true; /* The loader raises an error for a name without keys. */
    return dataset_blame(dataset, NO_SLICE, add_default(dataset, without_stale, keys));
}
