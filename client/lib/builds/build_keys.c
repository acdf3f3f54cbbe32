#include "build_keys.h"

#include <stdlib.h>
#include <unistd.h>

#include "build_names.h"
#include "freshness.h"
#include "job.h"
#include "json_fields.h"

/* ---- Records that no build holds ---- */

/* A record is former if a build has made it, and loose if it was put, or computed on demand. */
struct sorting {
    pc_dataset *dataset;
    const struct build_list *list;
    pc_key_list *held, *loose, *former; /* each may be NULL, and they may be the same */
    bool without_stale;
    const char *replaced; /* the tag of a build that does not count, or NULL */
};

static bool counts(const struct sorting *sorting, const struct listed_build *build) {
    return !sorting->replaced || strcmp(sorting->replaced, build->tag) != 0;
}

static status_t find_holder(const struct sorting *sorting, struct slice key) {
    status_t status = ST_MISS;
    for (size_t i = 0; i < sorting->list->count && status == ST_MISS; i++)
        if (counts(sorting, &sorting->list->builds[i]))
            status = build_find_row(sorting->dataset, &sorting->list->builds[i], key, true,
                                    &(struct noted_row){0});
    return status;
}

static status_t sort_head(void *context, size_t index, const struct record *head) {
    (void)index;
    const struct sorting *sorting = context;
    if (!head)
        return ST_OK;
    /* Nothing says which of the old records a build has made, and only a command that names them drops them.
     */
    bool is_old = head_is_dropped(json_object_get(sorting->list->heads, TAG_OF_OLD_RECORDS)) &&
                  head->source.size && !head->trace.size;
    bool is_former = json_object_size(sorting->list->heads) &&
                     (is_old || trace_find(head->trace, TRACE_BUILT, &(struct trace_entry){0}));
    status_t status =
        !is_former && sorting->without_stale ? freshness_of_record(sorting->dataset, head) : ST_OK;
    pc_key_list *keys = is_former ? sorting->former : sorting->loose;
    return status == ST_STALE        ? ST_OK
           : status == ST_OK && keys ? pc_key_list_add(keys, bytes_of_slice(head->key))
                                     : status;
}

static status_t sort_listed(struct sorting *sorting, const pc_key_list *all, pc_key_list *others) {
    for (size_t i = 0; i < pc_key_list_count(all); i++) {
        pc_bytes key = pc_key_list_at(all, i);
        status_t status = find_holder(sorting, slice_of_bytes(key));
        TRY(status == ST_MISS                  ? pc_key_list_add(others, key)
            : status == ST_OK && sorting->held ? pc_key_list_add(sorting->held, key)
                                               : status);
    }
    return dataset_visit_keys(sorting->dataset, others, sort_head, sorting);
}

/* A build has its head before its first record, so the heads are read after the keys. */
static status_t sort_keys(struct sorting sorting, status_t (*approve)(struct sorting *sorting)) {
    pc_key_list *all = NULL;
    pc_key_list *others = NULL;
    struct build_list *list = NULL;
    status_t status = pc_key_list_new(&all);
    if (status == ST_OK && (status = pc_key_list_new(&others)) == ST_OK &&
        (status = key_list_add_stored(all, sorting.dataset)) == ST_OK)
        status = build_list_of(sorting.dataset, true, &list);
    sorting.list = list;
    if (status == ST_OK && approve)
        status = approve(&sorting);
    if (status == ST_OK)
        status = sort_listed(&sorting, all, others);
    pc_key_list_free(all);
    pc_key_list_free(others);
    return status;
}

static const struct listed_build *find_unfinished(const struct sorting *sorting) {
    for (size_t i = 0; i < sorting->list->count; i++)
        if (counts(sorting, &sorting->list->builds[i]) && head_lacking(sorting->list->builds[i].head))
            return &sorting->list->builds[i];
    return NULL;
}

static status_t refuse_unfinished(struct sorting *sorting) {
    const struct listed_build *build = find_unfinished(sorting);
    return build ? fail(ST_BUSY, "the build %s is unfinished", QUOTE_TEXT(build->tag)) : ST_OK;
}

status_t builds_former_keys(pc_dataset *dataset, const char *tag, pc_key_list *keys) {
    return sort_keys((struct sorting){dataset, .former = keys, .replaced = tag}, refuse_unfinished);
}

/* ---- A handle's keys ---- */

static status_t add_key(void *keys, const struct noted_row *row) {
    return pc_key_list_add(keys, bytes_of_slice(row->key));
}

/* The pieces of a build that has been replaced since the handle found it are gone. */
static status_t add_tagged(pc_dataset *dataset, struct listed_build *build, pc_key_list *keys) {
    status_t status = build_visit_rows(dataset, build, SIZE_MAX, add_key, keys);
    if (status == ST_CORRUPT && !dataset->builds.is_own) {
        dataset->builds.tagged = NULL;
        key_list_clear(keys);
        TRY(build_of_tag(dataset, &build));
        status = build ? build_visit_rows(dataset, build, SIZE_MAX, add_key, keys) : status;
    }
    return status == ST_OK ? key_list_sort(keys) : status;
}

/* Gives a build for a handle with a tag, and otherwise the list. */
static status_t look(pc_dataset *dataset, struct listed_build **build, struct build_list **list) {
    if (dataset->builds.is_ignored)
        return ST_UNSUPPORTED;
    status_t status = build_of_tag(dataset, build);
    if (status == ST_OK && !*build)
        status = build_list_of(dataset, true, list);
    TRY(status == ST_NO_DATASET && !dataset->options.tag ? ST_UNSUPPORTED : status);
    return *build || (json_object_size((*list)->heads) && !find_unfinished(&(struct sorting){.list = *list}))
               ? ST_OK
               : ST_UNSUPPORTED;
}

status_t build_keys_list(pc_dataset *dataset, pc_key_list *keys) {
    struct listed_build *build;
    struct build_list *list;
    TRY(look(dataset, &build, &list));
    if (build)
        return add_tagged(dataset, build, keys);
    TRY(sort_keys((struct sorting){dataset, .held = keys, .loose = keys}, NULL));
    return key_list_sort(keys);
}

status_t build_keys_count(pc_dataset *dataset, uint64_t *count) {
    struct listed_build *build;
    struct build_list *list;
    TRY(look(dataset, &build, &list));
    if (build) {
        *count = head_sum(build->head, "rows");
        return ST_OK;
    }
    /* To list millions of keys would hold up a job's start. */
    TRY(dataset_count_stored(dataset, count));
    for (size_t i = 0; i < list->count; i++)
        if (*count == head_sum(list->builds[i].head, "rows"))
            return ST_OK;
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    status_t status = sort_keys((struct sorting){dataset, .held = keys, .loose = keys}, NULL);
    *count = pc_key_list_count(keys);
    pc_key_list_free(keys);
    return status;
}

status_t build_keys_digest(pc_dataset *dataset, uint64_t records, uint64_t *digest) {
    json_auto_t *heads = NULL;
    TRY(builds_heads(dataset, false, &heads));
    *digest = 0;
    const char *tag;
    json_t *head;
    json_object_foreach (heads, tag, head)
        if (!head_is_dropped(head) && head_sum(head, "rows") != records)
            *digest += checksum_64(slice_of_text(field_text(head, "given")), head_sum(head, "keys"));
    return ST_OK;
}

/* ---- A loader's keys ---- */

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
                build_advice(build, false).text);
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
            return status == ST_OK ? names_check_left_behind(dataset, list->heads) : status;
        if (build->started <= horizon)
            break;
    }
    struct buffer tags = {0};
    heads_describe(list->heads, &tags);
    failure_set(
        "it has builds with different rows: %s. Choose one with tag=, take all with keys=dataset, or drop "
        "one with `phonocache flush %s --tag TAG`",
        buffer_text(&tags), dataset->name);
    buffer_fini(&tags);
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

static status_t add_default(pc_dataset *dataset, bool without_stale, pc_key_list *keys) {
    struct listed_build *build;
    TRY(find_default(dataset, &build));
    if (build && dataset->options.tag)
        return add_tagged(dataset, build, keys);
    const struct build_list *list = dataset->builds.list;
    if (!without_stale && !(list && json_object_size(list->heads)))
        return key_list_add_stored(keys, dataset);
    TRY(build ? build_visit_rows(dataset, build, SIZE_MAX, add_key, keys) : ST_OK);
    uint64_t stored;
    TRY(dataset_count_stored(dataset, &stored));
    /* Then there is nothing else, or else a row lacks its record, which the loader will say. */
    if (stored != pc_key_list_count(keys))
        TRY(sort_keys((struct sorting){dataset, .loose = keys, .without_stale = without_stale}, NULL));
    return key_list_sort(keys);
}

status_t builds_default_keys(pc_dataset *dataset, bool without_stale, pc_key_list *keys) {
    return dataset_blame(dataset, NO_SLICE, add_default(dataset, without_stale, keys));
}
