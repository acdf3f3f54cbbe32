#include "build_keys.h"

#include "stored_keys.h"

/* ---- Records that no build holds ---- */

struct sorting {
    pc_dataset *dataset;
    const char *replaced; /* the tag of a build that does not count, or NULL */
    bool wants_former; /* the visitor gets the former records, in place of the others that no build holds */
    pc_key_list *held; /* gets the keys that a build holds; may be NULL */
    head_visitor *visit;
    void *context;
    struct build_list *list;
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

static const struct listed_build *find_unfinished(const struct sorting *sorting) {
    for (size_t i = 0; i < sorting->list->count; i++)
        if (counts(sorting, &sorting->list->builds[i]) && head_lacking(sorting->list->builds[i].head))
            return &sorting->list->builds[i];
    return NULL;
}

static bool is_former(const json_t *heads, const struct record *head) {
    /* Nothing says which of the old records a build has made, and only a command that names them drops them.
     */
    bool is_old =
        head_is_dropped(json_object_get(heads, TAG_OF_OLD_RECORDS)) && head->source.size && !head->trace.size;
    return json_object_size(heads) &&
           (is_old || trace_find(head->trace, TRACE_BUILT, &(struct trace_entry){0}));
}

static status_t sort_head(void *context, size_t index, const struct record *head) {
    const struct sorting *sorting = context;
    bool is_wanted = head && is_former(sorting->list->heads, head) == sorting->wants_former;
    return is_wanted ? sorting->visit(sorting->context, index, head) : ST_OK;
}

/* A build has its head before its first record, so the heads are read after the keys. */
static status_t sort_keys(struct sorting sorting) {
    SCOPED_KEYS all = {0};
    SCOPED_KEYS unheld = {0};
    TRY(key_list_add_stored(&all, sorting.dataset));
    TRY(build_list_of(sorting.dataset, true, &sorting.list));
    const struct listed_build *unfinished = sorting.wants_former ? find_unfinished(&sorting) : NULL;
    if (unfinished)
        return fail(ST_BUSY, "the build %s is unfinished", QUOTE_TEXT(unfinished->tag));
    for (size_t i = 0; i < pc_key_list_count(&all); i++) {
        struct slice key = slice_of_bytes(pc_key_list_at(&all, i));
        status_t status = find_holder(&sorting, key);
        TRY(status == ST_MISS ? key_list_append(&unheld, key) : status);
        if (status == ST_OK && sorting.held)
            TRY(key_list_append(sorting.held, key));
    }
    return dataset_visit_keys(sorting.dataset, &unheld, sort_head, &sorting);
}

static status_t add_key(void *keys, size_t index, const struct record *head) {
    (void)index;
    return pc_key_list_add(keys, bytes_of_slice(head->key));
}

status_t builds_former_keys(pc_dataset *dataset, const char *tag, pc_key_list *keys) {
    return sort_keys((struct sorting){dataset, tag, .wants_former = true, .visit = add_key, .context = keys});
}

status_t build_keys_visit_unbuilt(pc_dataset *dataset, head_visitor *visit, void *context) {
    return sort_keys((struct sorting){dataset, .visit = visit, .context = context});
}

static status_t add_all_but_former(pc_dataset *dataset, pc_key_list *keys) {
    return sort_keys((struct sorting){dataset, .held = keys, .visit = add_key, .context = keys});
}

/* ---- A handle's keys ---- */

/* The pieces of a build that has been replaced since the handle found it are gone. */
status_t build_keys_add_tagged(pc_dataset *dataset, struct listed_build *build, pc_key_list *keys) {
    status_t status = build_add_keys(dataset, build, SIZE_MAX, keys);
    if (status == ST_CORRUPT && !dataset->builds.is_own) {
        dataset->builds.tagged = NULL;
        key_list_fini(keys);
        TRY(build_of_tag(dataset, &build));
        status = build ? build_add_keys(dataset, build, SIZE_MAX, keys) : status;
    }
    return status == ST_OK ? key_list_sort(keys) : status;
}

/* Gives a build for a handle with a tag, and otherwise the list. ST_UNSUPPORTED, without a message, if the
 * handle's keys are all the variant's. */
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

static status_t list_keys(pc_dataset *dataset, pc_key_list *keys) {
    struct listed_build *build;
    struct build_list *list;
    TRY(look(dataset, &build, &list));
    if (build)
        return build_keys_add_tagged(dataset, build, keys);
    TRY(add_all_but_former(dataset, keys));
    return key_list_sort(keys);
}

/* If the builds have a say, their keys are the only page. */
static status_t ask_builds(pc_keys *keys) {
    status_t status = list_keys(keys->dataset, &keys->page);
    if (status != ST_OK)
        key_list_fini(&keys->page);
    keys->is_last_page = status == ST_OK;
    keys->has_asked_builds = status == ST_OK || status == ST_UNSUPPORTED;
    /* ST_MISS would pass for the end of the keys. */
    return keys->has_asked_builds
               ? ST_OK
               : dataset_blame(keys->dataset, NO_SLICE, status == ST_MISS ? ST_NO_DATASET : status);
}

pc_status pc_keys_next(pc_keys *keys, pc_bytes *key) {
    if (!keys->has_asked_builds)
        TRY(ask_builds(keys));
    return stored_keys_next(keys, key);
}

pc_status pc_key_list_add_all(pc_key_list *list, pc_dataset *dataset) {
    SCOPED(keys_fini) pc_keys keys = {.dataset = dataset};
    TRY(ask_builds(&keys));
    return key_list_add_rest(list, &keys);
}

static status_t count_keys(pc_dataset *dataset, uint64_t *count) {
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
    SCOPED_KEYS keys = {0};
    TRY(add_all_but_former(dataset, &keys));
    *count = pc_key_list_count(&keys);
    return ST_OK;
}

pc_status pc_dataset_count(pc_dataset *dataset, uint64_t *records) {
    *records = 0;
    status_t status = count_keys(dataset, records);
    return dataset_blame(dataset, NO_SLICE,
                         status == ST_UNSUPPORTED ? dataset_count_stored(dataset, records) : status);
}
