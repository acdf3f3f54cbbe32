#include "carry_over.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon_view.h"
#include "listing.h"
#include "record.h"

static bool is_of_recipe(const json_t *head, const json_t *recipe) {
    return field_number(head, "recipe") == recipe_digest(recipe) >> 1;
}

static bool can_be_read(const json_t *manifests) {
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const char *path = json_string_value(json_array_get(manifests, i));
        if (!path || recipe_is_pipe(path) || access(path, R_OK) != 0)
            return false;
    }
    return true;
}

/* Other users may store heads too, but a manifest is only read, by this user's own recipe. */
status_t carry_over_manifests(json_t *recipe, const json_t *entry) {
    json_auto_t *names = recipe_manifest_names(json_object_get(recipe, "manifests"));
    const char *tag;
    json_t *head;
    json_object_foreach (json_object_get(json_object_get(entry, "evidence"), BUILDS_KEY), tag, head) {
        const json_t *others = json_object_get(head, "manifests");
        for (size_t i = 0; is_of_recipe(head, recipe) && can_be_read(others) && i < json_array_size(others);
             i++)
            if (!array_contains(names, json_array_get(others, i)) &&
                (json_array_append(names, json_array_get(others, i)) != 0 ||
                 json_array_append(json_object_get(recipe, "manifests"), json_array_get(others, i)) != 0))
                return fail_memory();
    }
    return ST_OK;
}

static bool is_covered(const json_t *head, const json_t *names, const json_t *recipe) {
    const json_t *own = json_object_get(head, "manifests");
    bool covered = json_array_size(own) && is_of_recipe(head, recipe);
    for (size_t i = 0; i < json_array_size(own); i++)
        covered &= array_contains(names, json_array_get(own, i));
    return covered;
}

static uint64_t started_of(const json_t *heads, const char *tag) {
    return field_number(json_object_get(heads, tag), "started");
}

/* The next to have been started, so that the builds keep their order. */
static const char *next_tag(const json_t *heads, const char *last) {
    const char *next = NULL;
    const char *tag;
    json_t *head;
    json_object_foreach ((json_t *)heads, tag, head)
        if (started_of(heads, tag) > (last ? started_of(heads, last) : 0) &&
            (!next || started_of(heads, tag) < started_of(heads, next)))
            next = tag;
    return next;
}

status_t carry_over_heads(struct build *build, pc_dataset *variant, const json_t *rebuilt,
                          const json_t *stored_recipe, json_t *heads) {
    json_auto_t *names = recipe_manifest_names(json_object_get(build->recipe, "manifests"));
    json_auto_t *earlier_names = recipe_manifest_names(json_object_get(stored_recipe, "manifests"));
    json_auto_t *covered = json_array();
    for (const char *tag = NULL; (tag = next_tag(rebuilt, tag));) {
        if (!is_covered(json_object_get(rebuilt, tag), names, build->recipe))
            continue;
        json_auto_t *head = json_deep_copy(json_object_get(rebuilt, tag));
        TRY(head ? listing_renew(build, variant, head) : fail_memory());
        if (json_object_set(heads, tag, head) != 0 ||
            json_array_extend(covered, json_object_get(head, "manifests")) != 0)
            return fail_memory();
    }
    bool is_whole = true;
    for (size_t i = 0; i < json_array_size(names); i++)
        is_whole &= array_contains(covered, json_array_get(names, i));
    if (is_whole)
        return ST_OK;
    /* The manifests that were given take the place of the recipe's. */
    const char *tag;
    json_t *head;
    json_object_foreach (heads, tag, head)
        if (json_equal(json_object_get(head, "manifests"), earlier_names) &&
            !is_covered(head, names, build->recipe) &&
            json_object_set_new(heads, tag, head_dropped(head)) != 0)
            return fail_memory();
    TRY(listing_renew(build, variant, build->listing.head));
    return json_object_set(heads, build->listing.tag, build->listing.head) == 0 ? ST_OK : fail_memory();
}

struct carrying {
    struct build *build;
    pc_dataset *variant;
    const json_t *heads;
    bool has_puts;
    pc_batch *batch;
    size_t *carried;
};

static status_t is_held(const struct carrying *carrying, struct slice key, bool *held) {
    status_t status;
    for (struct holder holder = {0}; (status = builds_next_holder(carrying->variant, key, &holder)) == ST_OK;)
        if ((*held = json_equal(json_object_get(carrying->heads, holder.tag), holder.head)))
            return ST_OK;
    *held = false;
    return unless(ST_MISS, status);
}

static status_t carry(void *context, size_t index, const struct record *head) {
    (void)index;
    const struct carrying *carrying = context;
    const struct row *row = head ? plan_find(&carrying->build->plan, head->key) : NULL;
    if (!head || (row && !row->keeps_record))
        return ST_OK;
    bool stays =
        row || (carrying->has_puts && !trace_find(head->trace, TRACE_BUILT, &(struct trace_entry){0}));
    if (!stays)
        TRY(is_held(carrying, head->key, &stays));
    if (!stays)
        return ST_OK;
    pc_bytes entry = {0};
    TRY(pc_get_entries(carrying->variant, &(pc_query){.key = {head->key.data, head->key.size}}, 1, &entry));
    status_t status = entry.size ? pc_batch_add_entry(carrying->batch, entry) : ST_OK;
    free((void *)entry.data);
    TRY(status);
    /* A result stays one, which eviction may take. */
    if (entry.size && head->trace.size)
        pc_batch_add_time(carrying->batch, 1e-9);
    *carrying->carried += entry.size > 0;
    return pc_batch_full(carrying->batch) ? pc_batch_commit(carrying->batch) : ST_OK;
}

static status_t carry_until_settled(struct carrying *carrying) {
    enum { MAX_PASSES = 4 };
    uint64_t writes = UINT64_MAX;
    for (unsigned pass = 0; pass < MAX_PASSES; pass++) {
        json_auto_t *entry = NULL;
        json_auto_t *heads = NULL;
        TRY(view_entry(carrying->build->cache, carrying->variant, &entry));
        if (field_number(entry, "records") + field_number(entry, "revision") == writes)
            break;
        writes = field_number(entry, "records") + field_number(entry, "revision");
        /* An earlier release's rows have no mark. Unless something else was stored there, they are all that
         * it has. */
        TRY(builds_heads(carrying->variant, true, &heads));
        carrying->has_puts =
            json_object_size(heads) || json_is_true(json_object_get(entry, "precious")) ||
            json_object_get(json_object_get(json_object_get(entry, "build"), "recipe"), "partial");
        SCOPED_KEY_LIST *keys = NULL;
        *carrying->carried = 0;
        TRY(pc_key_list_new(&keys));
        TRY(pc_key_list_add_all(keys, carrying->variant));
        TRY(dataset_visit_keys(carrying->variant, keys, carry, carrying));
        TRY(pc_batch_commit(carrying->batch));
    }
    return ST_OK;
}

status_t carry_over_records(struct build *build, pc_dataset *variant, const json_t *heads, size_t *carried) {
    struct carrying carrying = {build, variant, heads, .carried = carried};
    SCOPED_DATASET *draft = NULL;
    /* The values were let in once, under whatever options that took. */
    pc_dataset_options options = {
        .draft = pc_dataset_draft(build->dataset), .allow_empty = true, .allow_nonfinite = true};
    TRY(builds_refresh(variant));
    TRY(build_open_variant(build, pc_dataset_config(build->dataset), options, &draft));
    TRY(pc_batch_new(draft, &carrying.batch));
    status_t status = carry_until_settled(&carrying);
    pc_batch_free(carrying.batch);
    return status;
}
