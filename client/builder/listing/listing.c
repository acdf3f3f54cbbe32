#include "listing.h"

#include <stdlib.h>

#include "clock.h"
#include "daemon_view.h"
#include "publisher.h"
#include "record.h"
#include "row_list.h"

/* ---- Before the rows ---- */

static char *tag_of_manifests(const json_t *manifests) {
    SCOPED_BUFFER tag = {0};
    for (size_t i = 0; i < json_array_size(manifests); i++)
        buffer_printf(&tag, "%s%s", i ? " " : "", json_string_value(json_array_get(manifests, i)));
    return tag.failed ? NULL : strdup(buffer_text(&tag));
}

static void note_as_it_is(struct listing *listing, enum note_kind kind, const char *path) {
    struct stat found;
    pc_source contents;
    if (path && !recipe_is_pipe(path) && stat(path, &found) == 0 && S_ISREG(found.st_mode) &&
        uses_digest_file(path, &contents) == ST_OK)
        trace_append(&listing->manifests,
                     (struct trace_entry){kind, slice_of_text(path), load_le(contents.digest, 8)});
}

static json_t *describe_command(const struct build *build) {
    const struct build_request *request = build->request;
    if (request->host)
        return request->origin.command ? printable_string(request->origin.command) : NULL;
    SCOPED_BUFFER command = {0};
    recipe_format(build->recipe, pc_dataset_name(build->dataset), &command);
    const char *more[][2] = {{"--tag", request->tag},
                             {"--dir", pc_cache_directory(build->cache)},
                             {"--remote", pc_cache_remote(build->cache)}};
    for (size_t i = 0; i < COUNT_OF(more); i++)
        if (more[i][1]) {
            recipe_append_word(&command, more[i][0]);
            recipe_append_word(&command, more[i][1]);
        }
    return printable_string(buffer_text(&command));
}

static status_t name_build(struct build *build, json_t *manifests, const char *given) {
    struct listing *listing = &build->listing;
    const struct build_request *request = build->request;
    const char *own = request->tag ? request->tag : json_array_size(manifests) ? NULL : request->origin.site;
    if (request->tag &&
        (!request->tag[0] || strlen(request->tag) > MAX_NAME_SIZE ||
         !utf8_valid(slice_of_text(request->tag)) || strcmp(request->tag, TAG_OF_OLD_RECORDS) == 0))
        return fail(ST_BAD_ARGUMENT, "a tag is 1 to %d bytes of UTF-8, and not " TAG_OF_OLD_RECORDS,
                    MAX_NAME_SIZE);
    json_auto_t *tag = own && !request->tag ? printable_string(own) : NULL;
    listing->tag = own ? strdup(tag ? json_string_value(tag) : own) : tag_of_manifests(manifests);
    uint64_t now = clock_wall_micros();
    listing->head = json_pack(
        "{s:I, s:I, s:o, s:O, s:o*, s:o*, s:o*}", "started", (json_int_t)now, "created", (json_int_t)now,
        "given", request->tag ? json_string(request->tag) : printable_string(given), "manifests", manifests,
        "command", describe_command(build), "is_named", request->tag ? json_true() : NULL, "recipe",
        request->host ? NULL : json_integer((json_int_t)(recipe_digest(build->recipe) >> 1)));
    return listing->tag && listing->head ? buffer_status(&listing->manifests) : fail_memory();
}

status_t listing_init(struct build *build) {
    struct listing *listing = &build->listing;
    const struct build_request *request = build->request;
    listing->is_kept = !request->expects_others && !build->check_only;
    listing->settled = job_settle_clock();
    json_auto_t *paths = request->origin.manifest
                             ? json_pack("[o]", json_string_nocheck(request->origin.manifest))
                             : json_incref((json_t *)build->plan.manifests);
    json_auto_t *manifests = recipe_manifest_names(paths);
    if (!manifests)
        return fail_memory();
    /* A trainer's config has much that does not concern the rows. */
    if (listing->is_kept && !build->producer.type->brings_rows)
        for (size_t i = 0; i < json_array_size(paths); i++)
            note_as_it_is(listing, NOTE_MANIFEST, json_string_value(json_array_get(paths, i)));
    note_as_it_is(listing, NOTE_SETTINGS, build->options.config);
    note_as_it_is(listing, NOTE_CODE, build->options.symbols);
    const char *given =
        json_array_size(paths) == 1 ? json_string_value(json_array_get(paths, 0)) : request->origin.site;
    given = given && recipe_is_pipe(given) ? "-" : given;
    const char *folder = given && !json_array_size(paths) ? strrchr(given, '/') : NULL;
    TRY(name_build(build, manifests, folder ? folder + 1 : given ? given : ""));
    if (listing->is_kept)
        job_note_build(build->cache, pc_dataset_name(build->dataset));
    return ST_OK;
}

/* ---- The records of earlier releases ---- */

static status_t append_row(void *rows, struct noted_row row) {
    trace_append(rows, (struct trace_entry){NOTE_ROW, row.key, row.source});
    buffer_append(rows, row.notes.data, row.notes.size);
    return buffer_status(rows);
}

static status_t append_record(void *rows, size_t index, const struct record *head) {
    (void)index;
    return head ? append_row(rows, (struct noted_row){head->key, source_start(head->source), NO_SLICE})
                : ST_OK;
}

static status_t write_rows(pc_dataset *dataset, struct slice rows, bool keeps, json_t **part) {
    SCOPED(piece_writer_fini) struct piece_writer writer = {dataset, .stores = true, .keeps = keeps};
    TRY(piece_writer_add_all(&writer, rows));
    return piece_writer_end(&writer, part);
}

/* Before a variant's first build, all that it holds becomes a build of its own. */
static status_t list_old_records(const struct build *build, const json_t *heads, json_t *changed) {
    json_auto_t *entry = NULL;
    TRY(json_object_size(heads) ? ST_OK : view_entry(build->cache, build->dataset, &entry));
    if (!json_object_get(entry, "release") || !field_number(entry, "records"))
        return ST_OK;
    SCOPED_KEY_LIST *keys = NULL;
    SCOPED_BUFFER rows = {0};
    json_auto_t *part = NULL;
    TRY(pc_key_list_new(&keys));
    TRY(pc_key_list_add_all(keys, build->dataset));
    TRY(dataset_visit_keys(build->dataset, keys, append_record, &rows));
    TRY(write_rows(build->dataset, buffer_slice(&rows), false, &part));
    json_t *head = json_pack("{s:i, s:I, s:i, s:{s:O}}", "started", 1, "stamp",
                             (json_int_t)clock_wall_micros(), "shards", 1, "parts", "0", part);
    return json_object_set_new(changed, TAG_OF_OLD_RECORDS, head) == 0 ? ST_OK : fail_memory();
}

/* ---- Heads ---- */

static uint64_t count_shards(const struct build *build) {
    return larger(build->shard.count, 1);
}

static json_int_t sum_sources(const struct plan *plan) {
    uint64_t sum = 0;
    for (size_t i = 0; i < plan_count(plan); i++)
        sum += checksum_64(slice_of(&plan_row(plan, i)->source, sizeof(pc_source)),
                           load_le(plan_row(plan, i)->key_digest, 8));
    return (json_int_t)(sum >> 1);
}

/* NULL while it is unknown, and for a build that has no other shard. */
static json_t *digest_all_rows(const struct build *build) {
    return count_shards(build) > 1 && !build->has_more_rows
               ? json_sprintf("%016jx", (uintmax_t)build->shard.rows)
               : NULL;
}

/* The stored head that this run goes on with, or NULL if it takes its place. Another node may have given the
 * same shards another tag. */
static json_t *find_own(struct build *build, json_t *heads) {
    struct listing *listing = &build->listing;
    json_auto_t *rows = digest_all_rows(build);
    const char *tag;
    json_t *head;
    json_object_foreach (rows && !build->request->tag ? heads : NULL, tag, head) {
        char *copy = json_equal(json_object_get(head, "rows"), rows) &&
                             field_number(head, "shards") == count_shards(build) &&
                             !json_object_get(head, "is_named")
                         ? strdup(tag)
                         : NULL;
        if (copy) {
            free(listing->tag);
            listing->tag = copy;
        }
    }
    head = json_object_get(heads, listing->tag);
    bool has_other_rows =
        rows && json_object_get(head, "rows") && !json_equal(json_object_get(head, "rows"), rows);
    return field_number(head, "shards") == count_shards(build) && !has_other_rows ? head : NULL;
}

static json_t *own_part(const struct build *build, const json_t *head) {
    return json_object_get(json_object_get(head, "parts"), FORMAT("%ju", (uintmax_t)build->shard.index));
}

/* Jobs that began before this build go on with that. NULL without memory. */
static json_t *keep_for_readers(const struct build *build, const json_t *replaced) {
    json_t *earlier = json_deep_copy(head_last_finished(replaced));
    json_object_del(earlier, "earlier");
    json_object_del(earlier, "command");
    if (head_is_finished(replaced))
        field_add_number(&earlier, "until", field_number(build->listing.head, "started"));
    field_add(&earlier, "has_same_rows", json_false());
    return earlier;
}

/* Takes over the part. NULL without memory. */
static json_t *make_head(const struct build *build, const json_t *heads, const json_t *own, json_t *part) {
    const json_t *replaced = json_object_get(heads, build->listing.tag);
    json_auto_t *head = own ? json_deep_copy(own)
                            : json_pack("{s:I, s:{}}", "shards", (json_int_t)count_shards(build), "parts");
    json_int_t stamp = (json_int_t)head_next_stamp(replaced);
    json_object_del(head, "command");
    json_object_del(head, "recipe");
    json_object_del(head, "planned");
    int failed = json_object_update(head, build->listing.head);
    failed |= json_object_update_new(head, json_pack("{s:I, s:O*, s:o*}", "stamp", stamp, "created",
                                                     json_object_get(replaced, "created"), "rows",
                                                     digest_all_rows(build)));
    if (!build->has_more_rows)
        failed |= json_object_set_new(head, "planned", json_integer((json_int_t)build->rows_read));
    failed |= json_object_set_new(head, "texts",
                                  build->has_more_rows ? json_null()
                                                       : json_integer((json_int_t)(build->shard.rows >> 1)));
    failed |= json_object_set_new(part, "stamp", json_integer(stamp));
    failed |= json_object_set_new(json_object_get(head, "parts"),
                                  FORMAT("%ju", (uintmax_t)build->shard.index), part);
    json_object_del(head, "earlier");
    if (!head_is_finished(head) && head_last_finished(replaced))
        failed |= json_object_set_new(head, "earlier", keep_for_readers(build, replaced));
    return failed ? NULL : json_incref(head);
}

static status_t store_head(struct build *build, const json_t *heads, json_t *head) {
    json_auto_t *changed = json_pack("{s:O}", build->listing.tag, head);
    if (!changed)
        return fail_memory();
    TRY(list_old_records(build, heads, changed));
    return unless(ST_DENIED, builds_store(build->dataset, changed));
}

status_t listing_open(struct build *build, bool is_storing) {
    struct listing *listing = &build->listing;
    if (!listing->is_kept || listing->is_open || pc_dataset_draft(build->dataset) ||
        !(is_storing || build->has_more_rows || build->plan.counts[ROW_WANTED]))
        return ST_OK;
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    TRY(builds_begin(build->dataset, &lock, &heads));
    const json_t *own = find_own(build, heads);
    const json_t *earlier = own_part(build, own);
    bool has_ended = earlier && !field_number(earlier, "open");
    listing->is_open = !has_ended || !build->has_more_rows || is_storing;
    bool is_same = has_ended && !build->has_more_rows &&
                   (json_int_t)field_number(earlier, "sources") == sum_sources(&build->plan);
    /* A task cannot tell whether the others change anything. */
    if (!listing->is_open || is_same || (build->request->is_task && own))
        return ST_OK;
    json_t *part = earlier ? json_deep_copy(earlier) : json_object();
    field_add_number(&part, "open", 1);
    json_auto_t *head = make_head(build, heads, own, part);
    return head ? store_head(build, heads, head) : fail_memory();
}

static status_t add_to_writer(void *writer, struct noted_row row) {
    return piece_writer_add(writer, row);
}

static status_t write_pieces(struct build *build, pc_dataset *variant, const json_t *manifests, json_t **part,
                             json_t **inputs) {
    SCOPED(piece_writer_fini)
    struct piece_writer writer = {variant, .stores = true, .keeps = build->request->host != NULL};
    SCOPED_BUFFER notes = {0};
    TRY(row_list_make(build, manifests, add_to_writer, &writer, &notes));
    TRY(piece_writer_end(&writer, part));
    TRY(piece_write(&writer, buffer_slice(&notes), inputs));
    size_t bad = build->skip_bad ? 0 : build->plan.counts[ROW_REJECTED];
    field_add_number(part, "bad", bad);
    field_add_number(part, "sources", manifests ? 0 : (uint64_t)sum_sources(&build->plan));
    return *part ? ST_OK : fail_memory();
}

static bool has_same(const json_t *a, const json_t *b, const char *field) {
    return json_equal(json_object_get(a, field), json_object_get(b, field));
}

/* A name means the build that was started last, so only that one can be left as it is. */
static status_t is_as_stored(const struct build *build, const json_t *own, const json_t *head,
                             bool *is_same) {
    const json_t *part = own_part(build, own);
    *is_same = part && !field_number(part, "open") && has_same(part, own_part(build, head), "bad") &&
               has_same(part, own_part(build, head), "sources");
    /* Its own times and paths are no reason for each node to publish the rows again. */
    if (json_object_get(own, "command") || build->computed)
        *is_same =
            *is_same && has_same(part, own_part(build, head), "pieces") && has_same(own, head, "command");
    *is_same = *is_same && has_same(own, head, "inputs");
    json_auto_t *entries = NULL;
    TRY(*is_same ? variants_list(build->cache, pc_dataset_name(build->dataset), true, &entries) : ST_OK);
    for (size_t i = 0; i < json_array_size(entries); i++)
        *is_same &= builds_last_start(json_array_get(entries, i), false) <= field_number(own, "started");
    return ST_OK;
}

static status_t hand_over(struct build *build) {
    SCOPED_BUFFER rows = {0};
    TRY(row_list_make(build, NULL, append_row, &rows, &build->listing.handed));
    buffer_append(&build->listing.handed, rows.data, rows.size);
    return buffer_status(&build->listing.handed);
}

status_t listing_end(struct build *build) {
    struct listing *listing = &build->listing;
    if (!listing->is_kept || build->request->is_task)
        return listing->is_kept ? hand_over(build) : ST_OK;
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    json_auto_t *part = NULL;
    json_auto_t *inputs = NULL;
    TRY(builds_begin(build->dataset, &lock, &heads));
    const json_t *own = find_own(build, heads);
    TRY(write_pieces(build, build->dataset, NULL, &part, &inputs));
    json_t *head = make_head(build, heads, own, json_incref(part));
    json_decref(listing->head);
    listing->head = head;
    if (json_object_set(head, "inputs", inputs) != 0)
        return fail_memory();
    /* A finished build that is run again in other shards, unchanged, stays in service. */
    json_t *earlier = json_object_get(head, "earlier");
    if (has_same(earlier, head, "texts") && !head_sum(head, "bad"))
        json_object_set(earlier, "has_same_rows", json_true());
    bool is_same;
    TRY(is_as_stored(build, own, head, &is_same));
    return is_same ? ST_OK : store_head(build, heads, head);
}

status_t listing_renew(struct build *build, pc_dataset *variant, json_t *head) {
    json_auto_t *part = NULL;
    json_auto_t *inputs = NULL;
    TRY(write_pieces(build, variant, json_object_get(head, "manifests"), &part, &inputs));
    json_int_t stamp = (json_int_t)head_next_stamp(head);
    json_object_del(head, "rows");
    json_object_del(head, "earlier");
    json_object_del(head, "texts");
    json_object_del(head, "planned");
    return json_object_set_new(part, "stamp", json_integer(stamp)) == 0 &&
                   json_object_update_new(head, json_pack("{s:I, s:I, s:i, s:O, s:{s:O}}", "stamp", stamp,
                                                          "started", stamp, "shards", 1, "inputs", inputs,
                                                          "parts", "0", part)) == 0
               ? ST_OK
               : fail_memory();
}

/* ---- Tasks ---- */

static status_t store_tasks(pc_dataset *dataset, const char *tag, json_t *head,
                            const struct task_rows *tasks) {
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    json_auto_t *part = NULL;
    json_auto_t *inputs = NULL;
    TRY(builds_begin(dataset, &lock, &heads));
    TRY(write_rows(dataset, tasks->rows, true, &part));
    TRY(piece_write(&(struct piece_writer){dataset, .stores = true, .keeps = true}, tasks->inputs, &inputs));
    json_int_t stamp = (json_int_t)head_next_stamp(json_object_get(heads, tag));
    field_add_number(&part, "bad", tasks->bad);
    json_auto_t *changed = json_pack("{s:O}", tag, head);
    if (!changed ||
        json_object_update_new(head, json_pack("{s:I, s:I, s:O*, s:i, s:O, s:{s:O}}", "stamp", stamp,
                                               "started", stamp, "created",
                                               json_object_get(json_object_get(heads, tag), "created"),
                                               "shards", 1, "inputs", inputs, "parts", "0", part)) != 0)
        return fail_memory();
    return builds_store(dataset, changed);
}

status_t builder_end_tasks(pc_cache *cache, pc_dataset *dataset, const char *tag, json_t *head,
                           const struct task_rows *tasks) {
    TRY(sharing_renew(dataset));
    TRY(store_tasks(dataset, tag, head, tasks));
    job_note_build(cache, pc_dataset_name(dataset));
    return publisher_push_builds(cache, dataset);
}
