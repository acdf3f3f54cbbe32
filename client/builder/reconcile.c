/* Holds a plan against the records that are stored already. */
#include <unistd.h>

#include "record.h"
#include "row_check.h"
#include "row_list.h"
#include "sharing.h"
#include "steps.h"

typedef status_t group_action(struct build *build, struct row_group *group);

static status_t for_rows(struct build *build, enum row_state state, const char *activity, group_action *act) {
    struct plan *plan = &build->plan;
    SCOPED_GROUP group = {0};
    struct progress progress = progress_begin(build->reporter, activity, plan->counts[state]);
    for (size_t next = state == ROW_WANTED ? plan->first : 0; next < plan_count(plan);) {
        for (group.count = 0; group.count < GROUP_SIZE && next < plan_count(plan); next++)
            if (plan_row(plan, next)->state == state && plan_row(plan, next)->key_size)
                group.rows[group.count++] = (uint32_t)next;
        if (!group.count)
            break;
        TRY(plan_load_group(plan, &group, true));
        TRY(act(build, &group));
        progress.done += group.count;
        progress_show(&progress);
    }
    return ST_OK;
}

/* ---- Rows that have a current record ---- */

struct look {
    struct build *build;
    struct row_group *group;
};

static status_t compute_again(void *context, size_t index, pc_record **value) {
    const struct look *look = context;
    return row_check_compute(look->build, look->group->rows[index], value);
}

/* Without a `checker`, any record with the row's source is found. */
static status_t look_up(struct build *build, struct checker *checker, struct row_group *group, bool *found) {
    if (!checker)
        return pc_contains(build->dataset, group->queries, group->count, found);
    uint64_t rows[GROUP_SIZE];
    for (size_t i = 0; i < group->count; i++)
        rows[i] = build->row;
    bool may_compute = plan_row(&build->plan, group->rows[0])->state == ROW_WANTED;
    struct checked_queries call = {group->queries, group->count, rows, may_compute ? compute_again : NULL,
                                   &(struct look){build, group}};
    status_t status = checker_find(checker, build->dataset, &call, found);
    if (status != ST_MISS || build->may_move)
        return status;
    memset(found, 0, group->count * sizeof *found);
    return ST_OK;
}

static status_t mark_unchanged(struct build *build, struct row_group *group) {
    bool found[GROUP_SIZE];
    TRY(look_up(build, build->checker, group, found));
    for (size_t i = 0; i < group->count; i++)
        if (found[i])
            plan_mark(&build->plan, group->rows[i], ROW_UNCHANGED);
    return ST_OK;
}

static status_t confirm(struct build *build, struct row_group *group) {
    bool found[GROUP_SIZE];
    TRY(look_up(build, NULL, group, found));
    for (size_t i = 0; i < group->count; i++)
        if (!found[i])
            return fail(ST_IO, "key %s was changed or dropped during the build; run it again",
                        QUOTE(slice_of(group->queries[i].key.data, group->queries[i].key.size)));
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

/* ---- Rows whose files cannot be read ---- */

/* `files` has a digest of 0 for each that cannot be read. */
static bool is_as_noted(const struct origin *origin, struct slice files, struct slice notes) {
    struct trace_entry ours = {0};
    struct trace_entry theirs = {0};
    bool has_rest = trace_find(files, (enum trace_kind)NOTE_REST, &ours);
    bool is_same = has_rest == trace_find(notes, (enum trace_kind)NOTE_REST, &theirs) &&
                   (!has_rest || ours.digest == theirs.digest);
    SCOPED_BUFFER name = {0};
    while (is_same && row_list_next_file(&files, &ours)) {
        name.size = 0;
        row_list_name(origin, ours.name, &name);
        is_same =
            row_list_next_file(&notes, &theirs) &&
            (ours.digest ? ours.digest == theirs.digest : slice_equal(buffer_slice(&name), theirs.name));
    }
    return is_same;
}

static status_t take_source(void *source, size_t index, const struct record *head) {
    (void)index;
    if (!head || !head->source.size)
        return ST_MISS;
    slice_copy(source, head->source);
    return ST_OK;
}

/* ST_MISS unless the record is the row's. */
static status_t keep_stored_record(struct build *build, size_t index) {
    struct slice key;
    struct slice files;
    pc_source source;
    TRY(plan_load_files(&build->plan, index, &key, &files));
    pc_query query = {{key.data, key.size}, NULL};
    TRY(dataset_visit_heads(build->dataset, &query, 1, take_source, &source));
    struct holder holder = {0};
    struct path room;
    struct origin origin = build_origin(build, &room);
    status_t status =
        row_list_find_holder(build, key, source_start(slice_of(&source, sizeof source)), &holder);
    TRY(unless(ST_MISS, status));
    if (status == ST_OK && !is_as_noted(&origin, files, holder.row.notes))
        return ST_MISS;
    query.source = &source;
    bool holds = true;
    TRY(build->checker ? checker_find(build->checker, build->dataset,
                                      &(struct checked_queries){&query, 1, &build->row, NULL, NULL}, &holds)
                       : ST_OK);
    if (holds)
        plan_row(&build->plan, index)->source = source;
    return holds ? ST_OK : ST_MISS;
}

static status_t reject_lacking(struct build *build, size_t index) {
    struct slice key;
    struct slice files;
    struct trace_entry file = {0};
    TRY(plan_load_files(&build->plan, index, &key, &files));
    while (row_list_next_file(&files, &file) && file.digest)
        continue;
    struct path path = path_format("%.*s", (int)file.name.size, file.name.data);
    if (pc_source_of_file(build->cache, path.text, &(pc_source){0}) == ST_OK)
        failure_set("%s could not be read as the build began; run it again", QUOTE_TEXT(path.text));
    plan_row(&build->plan, index)->keeps_record = true;
    return plan_reject(&build->plan, index, failure_text(), NULL);
}

status_t build_settle_lacking(struct build *build, bool may_keep) {
    struct plan *plan = &build->plan;
    if (!plan->counts[ROW_LACKING])
        return ST_OK;
    if (may_keep)
        TRY(builds_refresh(build->dataset));
    for (size_t i = plan->first; i < plan_count(plan); i++) {
        if (plan_row(plan, i)->state != ROW_LACKING)
            continue;
        status_t status = may_keep ? keep_stored_record(build, i) : ST_MISS;
        TRY(status == ST_MISS || status == ST_NO_DATASET || status == ST_CORRUPT ? reject_lacking(build, i)
                                                                                 : status);
    }
    return build_check_any_good(build);
}

/* ---- Records that go ---- */

status_t build_drop_stored(struct build *build) {
    if (build->check_only || !build->plan.counts[ROW_STORED])
        return ST_OK;
    SCOPED_KEY_LIST *keys = NULL;
    TRY(plan_list_keys(&build->plan, ROW_STORED, ROW_STORED, &keys));
    return sharing_retract(build->dataset, keys, true);
}

/* The remote loses them when the build publishes. */
static status_t drop(struct build *build, const pc_bytes *keys, size_t count) {
    for (size_t i = 0; build->dropped && i < count; i++)
        TRY(pc_key_list_add(build->dropped, keys[i]));
    return build->check_only ? ST_OK : pc_delete(build->dataset, keys, count, NULL);
}

/* Those that are no row's. */
static status_t drop_listed(struct build *build, const pc_key_list *keys) {
    for (size_t next = 0; next < pc_key_list_count(keys);) {
        pc_bytes group[GROUP_SIZE];
        size_t count = 0;
        for (; count < GROUP_SIZE && next < pc_key_list_count(keys); next++) {
            pc_bytes key = pc_key_list_at(keys, next);
            if (!plan_find(&build->plan, slice_of(key.data, key.size)))
                group[count++] = key;
        }
        build->pruned += count;
        TRY(count ? drop(build, group, count) : ST_OK);
    }
    return ST_OK;
}

static status_t prune_former(struct build *build) {
    SCOPED_KEY_LIST *keys = NULL;
    TRY(pc_key_list_new(&keys));
    status_t status = builds_former_keys(build->dataset, build->listing.tag, keys);
    if (status == ST_BUSY)
        reporter_say(
            build->reporter,
            "warning: nothing is pruned, as %s; finish it, or drop it with `phonocache flush NAME --tag TAG`",
            failure_text());
    TRY(status == ST_BUSY || status == ST_NO_DATASET ? ST_OK : status);
    return drop_listed(build, keys);
}

status_t build_drop_unplanned(struct build *build) {
    SCOPED_KEY_LIST *keys = NULL;
    TRY(pc_key_list_new(&keys));
    TRY(pc_key_list_add_all(keys, build->dataset));
    return drop_listed(build, keys);
}

/* The function has opened that file itself, so the record may be all that is left of it. */
static status_t keep_if_file_is_gone(void *context, size_t index, const struct record *head) {
    const struct look *failed = context;
    struct row *row = plan_row(&failed->build->plan, failed->group->rows[index]);
    struct path room;
    struct origin origin = build_origin(failed->build, &room);
    struct slice trace = head && row->has_failed ? head->trace : NO_SLICE;
    struct path path;
    for (struct trace_entry entry; trace_next(&trace, &entry);)
        if (entry.kind == TRACE_FILE && input_locate(&origin, entry.name, &path) == ST_OK &&
            access(path.text, R_OK) != 0)
            row->keeps_record = true;
    return ST_OK;
}

/* What another rank or node has computed stays. */
static status_t drop_rejected(struct build *build, struct row_group *group) {
    bool found[GROUP_SIZE] = {0};
    if (build->parts > 1 || build->dropped)
        TRY(look_up(build, build->checker, group, found));
    if (build->producer.type->calls_function) {
        TRY(plan_load_group(&build->plan, group, false));
        status_t status = dataset_visit_heads(build->dataset, group->queries, group->count,
                                              keep_if_file_is_gone, &(struct look){build, group});
        TRY(status == ST_NO_DATASET || status == ST_CORRUPT ? ST_OK : status);
    }
    pc_bytes keys[GROUP_SIZE];
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
        const struct row *row = plan_row(&build->plan, group->rows[i]);
        if (!row->keeps_record && !(found[i] && row->has_failed))
            keys[count++] = group->queries[i].key;
    }
    return drop(build, keys, count);
}

status_t build_drop_old(struct build *build, bool prune) {
    TRY(for_rows(build, ROW_REJECTED, "dropping", drop_rejected));
    return prune ? prune_former(build) : ST_OK;
}
