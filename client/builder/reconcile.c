/* Holds a plan against the records that are stored already. */
#include <unistd.h>

#include "build.h"
#include "record.h"
#include "row_list.h"
#include "sharing.h"
#include "spot_check.h"

enum { GROUP_SIZE = 1024 };

/* Keys that go to the daemon together. */
struct group {
    struct buffer text;
    size_t count;
    pc_bytes keys[GROUP_SIZE];
    size_t rows[GROUP_SIZE];
};

typedef status_t group_action(struct build *build, const struct group *group);

static status_t finish_group(struct build *build, struct group *group, group_action *act) {
    TRY(buffer_status(&group->text));
    for (size_t i = 0, at = 0; i < group->count; at += group->keys[i++].size)
        group->keys[i].data = group->text.data + at;
    status_t status = group->count ? act(build, group) : ST_OK;
    group->count = group->text.size = 0;
    return status;
}

static status_t add_to_group(struct build *build, struct group *group, struct slice key, size_t row,
                             group_action *act) {
    buffer_append(&group->text, key.data, key.size);
    group->rows[group->count] = row;
    group->keys[group->count++].size = key.size;
    return group->count == GROUP_SIZE ? finish_group(build, group, act) : ST_OK;
}

static status_t for_rows(struct build *build, enum row_state state, const char *activity, group_action *act) {
    struct plan *plan = &build->plan;
    struct group group = {0};
    struct progress progress = progress_begin(build->reporter, activity, plan->counts[state]);
    status_t status = ST_OK;
    for (size_t i = state == ROW_WANTED ? plan->first : 0; i < plan_count(plan) && status == ST_OK; i++) {
        struct slice key;
        if (plan_row(plan, i)->state == state && plan_row(plan, i)->key_size &&
            (status = plan_load(plan, i, &key, NULL)) == ST_OK) {
            status = add_to_group(build, &group, key, i, act);
            progress.done++;
            progress_show(&progress);
        }
    }
    if (status == ST_OK)
        status = finish_group(build, &group, act);
    buffer_fini(&group.text);
    return status;
}

struct look {
    struct build *build;
    const struct group *group;
};

static status_t compute_again(void *context, size_t index, pc_record **value) {
    const struct look *look = context;
    return spot_check_compute(look->build, look->group->rows[index], value);
}

/* Without a `checker`, any record with the row's source is found. */
static status_t look_up(struct build *build, struct checker *checker, const struct group *group,
                        bool *found) {
    pc_query queries[GROUP_SIZE];
    uint64_t rows[GROUP_SIZE];
    for (size_t i = 0; i < group->count; i++) {
        queries[i] = (pc_query){group->keys[i], &plan_row(&build->plan, group->rows[i])->source};
        rows[i] = build->row;
    }
    if (!checker)
        return pc_contains(build->dataset, queries, group->count, found);
    bool may_compute = plan_row(&build->plan, group->rows[0])->state == ROW_WANTED;
    struct checked_queries call = {queries, group->count, rows, may_compute ? compute_again : NULL,
                                   &(struct look){build, group}};
    status_t status = checker_find(checker, build->dataset, &call, found);
    if (status != ST_MISS || build->may_move)
        return status;
    memset(found, 0, group->count * sizeof *found);
    return ST_OK;
}

static status_t mark_unchanged(struct build *build, const struct group *group) {
    bool found[GROUP_SIZE];
    TRY(look_up(build, build->checker, group, found));
    for (size_t i = 0; i < group->count; i++)
        if (found[i])
            plan_mark(&build->plan, group->rows[i], ROW_UNCHANGED);
    return ST_OK;
}

static status_t confirm(struct build *build, const struct group *group) {
    bool found[GROUP_SIZE];
    TRY(look_up(build, NULL, group, found));
    for (size_t i = 0; i < group->count; i++)
        if (!found[i])
            return fail(ST_IO, "key %s was changed or dropped during the build; run it again",
                        QUOTE(slice_of(group->keys[i].data, group->keys[i].size)));
    return ST_OK;
}

status_t build_confirm_stored(struct build *build) {
    return build->check_only || producer_stores_itself(&build->producer)
               ? ST_OK
               : for_rows(build, ROW_STORED, "confirming", confirm);
}

status_t build_skip_unchanged(struct build *build) {
    /* It would find only its own records, and to ask would have the workers wait until those are synced. */
    if (build->plan.first && build->began_empty && build->parts == 1 && !pc_cache_remote(build->cache))
        return ST_OK;
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    build->began_empty = build->plan.first ? build->began_empty : !records;
    return records ? for_rows(build, ROW_WANTED, "comparing", mark_unchanged) : ST_OK;
}

void build_forget_unchanged(struct build *build) {
    for (size_t i = 0; i < plan_count(&build->plan); i++)
        if (plan_row(&build->plan, i)->state == ROW_UNCHANGED)
            plan_mark(&build->plan, i, ROW_WANTED);
}

static status_t drop(struct build *build, const struct group *group) {
    return build->check_only ? ST_OK : pc_delete(build->dataset, group->keys, group->count, NULL);
}

static status_t drop_everywhere(struct build *build, const struct group *group) {
    for (size_t i = 0; build->dropped && i < group->count; i++)
        TRY(pc_key_list_add(build->dropped, group->keys[i]));
    return drop(build, group);
}

static status_t retract(struct build *build, const struct group *group) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    status_t status = ST_OK;
    for (size_t i = 0; i < group->count && status == ST_OK; i++)
        status = pc_key_list_add(keys, group->keys[i]);
    if (status == ST_OK && !build->check_only)
        status = sharing_retract(build->dataset, keys, true);
    pc_key_list_free(keys);
    return status;
}

status_t build_drop_stored(struct build *build) {
    return for_rows(build, ROW_STORED, "dropping", retract);
}

/* Those of no row. Frees the list. */
static status_t drop_listed(struct build *build, pc_key_list *keys, status_t status) {
    struct group group = {0};
    for (size_t i = 0; status == ST_OK && i < pc_key_list_count(keys); i++) {
        pc_bytes key = pc_key_list_at(keys, i);
        if (plan_find(&build->plan, slice_of(key.data, key.size)))
            continue;
        build->pruned++;
        status = add_to_group(build, &group, slice_of(key.data, key.size), 0, drop_everywhere);
    }
    if (status == ST_OK)
        status = finish_group(build, &group, drop_everywhere);
    buffer_fini(&group.text);
    pc_key_list_free(keys);
    return status;
}

static status_t prune_former(struct build *build) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    status_t status = builds_former_keys(build->dataset, build->listing.tag, keys);
    if (status == ST_BUSY)
        reporter_say(
            build->reporter,
            "warning: nothing is pruned, as %s; finish it, or drop it with `phonocache flush NAME --tag TAG`",
            failure_text());
    return drop_listed(build, keys, status == ST_BUSY || status == ST_NO_DATASET ? ST_OK : status);
}

status_t build_drop_strangers(struct build *build) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    return drop_listed(build, keys, pc_key_list_add_all(keys, build->dataset));
}

struct failed_rows {
    struct build *build;
    const struct group *group;
};

/* The function has opened that file itself, so the record may be all that is left of it. */
static status_t keep_if_file_is_gone(void *context, size_t index, const struct record *head) {
    const struct failed_rows *failed = context;
    struct row *row = plan_row(&failed->build->plan, failed->group->rows[index]);
    struct path room;
    struct origin origin = row_list_origin(failed->build, &room);
    struct slice trace = head && row->has_failed ? head->trace : NO_SLICE;
    struct path path;
    for (struct trace_entry entry; trace_next(&trace, &entry);)
        if (entry.kind == TRACE_FILE && input_locate(&origin, entry.name, &path) == ST_OK &&
            access(path.text, R_OK) != 0)
            row->keeps_record = true;
    return ST_OK;
}

static status_t find_orphans(struct build *build, const struct group *group) {
    pc_query queries[GROUP_SIZE];
    for (size_t i = 0; i < group->count; i++)
        queries[i] = (pc_query){.key = group->keys[i]};
    status_t status = dataset_visit_heads(build->dataset, queries, group->count, keep_if_file_is_gone,
                                          &(struct failed_rows){build, group});
    return status == ST_NO_DATASET || status == ST_CORRUPT ? ST_OK : status;
}

/* What another rank or node has computed stays. */
static status_t drop_rejected(struct build *build, const struct group *group) {
    bool found[GROUP_SIZE] = {0};
    TRY(build->parts > 1 || build->dropped ? look_up(build, build->checker, group, found) : ST_OK);
    TRY(build->producer.type->calls_function ? find_orphans(build, group) : ST_OK);
    struct group old = {0};
    for (size_t i = 0; i < group->count; i++) {
        const struct row *row = plan_row(&build->plan, group->rows[i]);
        if (row->keeps_record || (found[i] && row->has_failed))
            continue;
        old.keys[old.count++] = group->keys[i];
    }
    return drop_everywhere(build, &old);
}

status_t build_drop_old(struct build *build, bool prune) {
    TRY(for_rows(build, ROW_REJECTED, "dropping", drop_rejected));
    return prune ? prune_former(build) : ST_OK;
}
