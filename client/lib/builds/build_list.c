#include "build_list.h"

#include <stdlib.h>

#include "evidence_match.h"
#include "evidence_store.h"
#include "job.h"
#include "refresh.h"
#include "tags.h"

/* ---- Heads ---- */

static status_t join_published(pc_dataset *dataset, bool looks, json_t *joined) {
    SCOPED_SNAPSHOT *snapshot = NULL;
    struct tracker *tracker;
    TRY(tracker_open(dataset, EFFORT_OPTIONAL, &tracker));
    if (looks)
        TRY(tracker_newest(dataset, &snapshot));
    else
        snapshot = tracker_snapshot(tracker);
    if (snapshot && snapshot->commit.first > 1)
        heads_forget_before(joined, snapshot->commit.started);
    if (!snapshot_has_records(snapshot))
        return ST_OK;
    if (evidence_differs(joined, snapshot->commit.evidence))
        json_object_del(joined, BUILDS_KEY);
    return heads_join(joined, snapshot->commit.evidence);
}

status_t builds_heads(pc_dataset *dataset, bool persists, json_t **heads) {
    *heads = NULL;
    json_auto_t *entries = NULL;
    TRY(dataset_attach(dataset, persists ? EFFORT_PERSIST : EFFORT_OPTIONAL));
    TRY(variants_describe(dataset->cache, dataset->name, dataset->identity.fingerprint, persists, &entries));
    json_t *own = json_object_get(json_array_get(entries, 0), "evidence");
    json_auto_t *joined = own ? json_incref(own) : json_object();
    TRY(dataset->is_shared ? join_published(dataset, persists, joined) : ST_OK);
    json_t *found = json_object_get(joined, BUILDS_KEY);
    return (*heads = json_is_object(found) ? json_incref(found) : json_object()) ? ST_OK : fail_memory();
}

status_t builds_begin(pc_dataset *dataset, struct lock **lock, json_t **heads) {
    /* The lock would not wait for a daemon that is restarting. */
    json_auto_t *entries = NULL;
    TRY(variants_describe(dataset->cache, dataset->name, dataset->identity.fingerprint, true, &entries));
    TRY(evidence_lock(dataset, lock));
    return builds_heads(dataset, false, heads);
}

status_t builds_store(pc_dataset *dataset, const json_t *heads) {
    json_auto_t *found = NULL;
    TRY(evidence_read(dataset, &found));
    json_auto_t *evidence = found ? json_copy(found) : json_object();
    if (json_object_set(evidence, BUILDS_KEY, (json_t *)heads) != 0)
        return fail_memory();
    return variant_set_evidence(dataset, evidence);
}

/* ---- Lists ---- */

static void list_free(void *item) {
    struct build_list *list = item;
    for (size_t i = 0; i < list->count; i++) {
        struct listed_build *build = &list->builds[i];
        for (size_t k = 0; build->parts && k < build->shards; k++)
            free(build->parts[k].pieces);
        free(build->parts);
        free(build->verdict);
    }
    json_decref(list->heads);
    free(list);
}

static bool read_head(struct listed_build *build, const char *tag, json_t *head) {
    *build = (struct listed_build){.tag = tag,
                                   .head = head,
                                   .started = field_number(head, "started"),
                                   .shards = smaller(larger(field_number(head, "shards"), 1), MAX_SHARDS),
                                   .inputs.name = piece_name_read(field_text(head, "inputs"))};
    if (!(build->parts = calloc(build->shards, sizeof *build->parts)))
        return false;
    const char *index;
    json_t *noted;
    json_object_foreach (json_object_get(head, "parts"), index, noted) {
        const json_t *names = json_object_get(noted, "pieces");
        struct listed_part *part = &build->parts[strtoull(index, NULL, 10) % build->shards];
        if (part->pieces)
            continue;
        if (!(part->pieces = calloc(json_array_size(names) + 1, sizeof *part->pieces)))
            return false;
        for (; part->count < json_array_size(names); part->count++)
            part->pieces[part->count].name =
                piece_name_read(json_string_value(json_array_get(names, part->count)));
    }
    return true;
}

static int later_first(const void *first, const void *second) {
    uint64_t a = ((const struct listed_build *)first)->started;
    uint64_t b = ((const struct listed_build *)second)->started;
    return (a < b) - (a > b);
}

static json_t *head_for_job(pc_dataset *dataset, json_t *head) {
    json_t *earlier = head_is_finished(head) ? NULL : json_object_get(head, "earlier");
    bool serves =
        json_is_true(json_object_get(earlier, "has_same_rows")) ||
        (earlier && !dataset->builds.has_built && field_number(earlier, "until") > job_horizon(dataset));
    return serves ? earlier : head;
}

/* The handle frees it. */
static status_t list_new(pc_dataset *dataset, json_t *heads, struct build_list **list) {
    struct build_list *made =
        heads ? calloc(1, sizeof *made + json_object_size(heads) * sizeof *made->builds) : NULL;
    if (!made)
        return fail_memory();
    made->heads = json_incref(heads);
    const char *tag;
    json_t *head;
    json_object_foreach (heads, tag, head)
        if (!head_is_dropped(head) &&
            !read_head(&made->builds[made->count++], tag, head_for_job(dataset, head))) {
            list_free(made);
            return fail_memory();
        }
    qsort(made->builds, made->count, sizeof *made->builds, later_first);
    for (size_t i = 1; i < made->count; i++)
        made->builds[i - 1].next = &made->builds[i];
    owned_add(&dataset->builds.lists, &made->owned, list_free);
    *list = made;
    return ST_OK;
}

status_t build_list_of(pc_dataset *dataset, bool refreshes, struct build_list **list) {
    if ((*list = dataset->builds.list) && !refreshes)
        return ST_OK;
    json_auto_t *heads = NULL;
    TRY(builds_heads(dataset, refreshes && !dataset->is_hurried, &heads));
    if (*list && json_equal((*list)->heads, heads))
        return ST_OK;
    TRY(list_new(dataset, heads, list));
    dataset->builds.list = *list;
    return ST_OK;
}

status_t builds_refresh(pc_dataset *dataset) {
    return build_list_of(dataset, true, &(struct build_list *){0});
}

status_t builds_open(pc_dataset *dataset, const struct reader_place *place) {
    struct dataset_builds *builds = &dataset->builds;
    builds->is_pinned |= place->is_pinned || place->head;
    builds->has_built = place->head != NULL;
    builds->has_settings = place->has_settings;
    builds->project = strdup(place->project);
    if (builds->project == NULL)
        return fail_memory();
    job_since(dataset);
    if (!place->head || !dataset->options.tag)
        return ST_OK;
    struct build_list *list;
    json_auto_t *heads = json_pack("{s:o}", dataset->options.tag, json_deep_copy(place->head));
    TRY(list_new(dataset, heads, &list));
    builds->is_own = head_is_finished(place->head);
    builds->tagged = builds->is_own ? list->builds : NULL;
    return ST_OK;
}

status_t build_of_tag(pc_dataset *dataset, struct listed_build **build) {
    const char *wanted = dataset->options.tag;
    if ((*build = dataset->builds.is_ignored ? NULL : dataset->builds.tagged) || !wanted ||
        dataset->builds.is_ignored)
        return ST_OK;
    struct build_list *list;
    TRY(build_list_of(dataset, true, &list));
    enum match match;
    const char *tag = heads_find_tag(list->heads, wanted, &match);
    tag = match == MATCH_SEVERAL ? NULL : tag;
    for (size_t i = 0; i < list->count; i++)
        *build = list->builds[i].tag == tag ? &list->builds[i] : *build;
    if (*build && head_is_finished((*build)->head))
        dataset->builds.tagged = *build;
    if (*build || (!json_object_size(list->heads) && strcmp(wanted, TAG_OF_OLD_RECORDS) == 0))
        return ST_OK;
    SCOPED_BUFFER tags = {0};
    heads_describe(list->heads, &tags);
    failure_set("it has %s with the tag %s; %s%s", match ? "several builds" : "no build", QUOTE_TEXT(wanted),
                tags.size ? "its builds are " : "build it first", buffer_text(&tags));
    return match ? ST_AMBIGUOUS : ST_MISS;
}

struct formatted build_advice(const pc_dataset *dataset, const struct listed_build *build,
                              bool is_elsewhere) {
    const char *command = field_text(build->head, "command");
    const char *rest = is_elsewhere ? strstr(command, " && ") : NULL;
    if (rest)
        return text_format("run `%.1000s` in this copy of the project", rest + 4);
    return command[0] ? text_format("run `%.1000s`", command)
                      : text_format("run the `phonocache build` or `cache.build` of %s for %s again",
                                    QUOTE_TEXT(build->tag), QUOTE_TEXT(dataset->name));
}

/* ---- Rows ---- */

static status_t build_piece(pc_dataset *dataset, struct listed_piece *listed, bool may_load,
                            const struct piece **piece) {
    if ((*piece = listed->loaded))
        return ST_OK;
    TRY(may_load ? piece_load(dataset, listed->name, piece) : ST_BUSY);
    listed->loaded = *piece;
    return ST_OK;
}

status_t build_find_row(pc_dataset *dataset, const struct listed_build *build, struct slice key,
                        bool may_load, struct noted_row *row) {
    const struct listed_part *part = &build->parts[row_shard(key, build->shards)];
    uint64_t digest = row_key_digest(key);
    size_t low = 0;
    for (size_t high = part->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (part->pieces[middle].name.first <= digest)
            low = middle + 1;
        else
            high = middle;
    }
    /* Two keys with one digest may lie on either side of a cut. */
    while (low-- > 0) {
        const struct piece *piece;
        TRY(build_piece(dataset, &part->pieces[low], may_load, &piece));
        if (piece_find(piece, key, digest, row))
            return ST_OK;
        low = part->pieces[low].name.first == digest ? low : 0;
    }
    return ST_MISS;
}

status_t build_visit_rows(pc_dataset *dataset, const struct listed_build *build, size_t limit,
                          row_visitor *visit, void *context) {
    for (const struct listed_part *part = build->parts; part < build->parts + build->shards; part++)
        for (size_t i = 0; i < part->count && limit; i++) {
            const struct piece *piece;
            TRY(patience_check(&dataset->cache->patience));
            TRY(build_piece(dataset, &part->pieces[i], true, &piece));
            struct slice rest = buffer_slice(&piece->bytes);
            for (struct noted_row row; limit && row_next(&rest, &row); limit--)
                TRY(visit(context, &row));
        }
    return ST_OK;
}

status_t builds_next_holder(pc_dataset *dataset, struct slice key, struct holder *holder) {
    struct build_list *list;
    TRY(build_list_of(dataset, false, &list));
    const struct listed_build *build = holder->build ? holder->build->next
                                       : list->count ? list->builds
                                                     : NULL;
    for (; build; build = build->next) {
        *holder = (struct holder){.build = build, .tag = build->tag, .head = build->head};
        status_t status = build_find_row(dataset, build, key, true, &holder->row);
        /* The build that asks may be the one to mend that. */
        if (status != ST_MISS && status != ST_CORRUPT)
            return status;
    }
    return ST_MISS;
}

static const char *text_of_note(struct slice notes, enum note_kind kind) {
    struct trace_entry note;
    bool is_text = trace_find(notes, (enum trace_kind)kind, &note) && note.name.size &&
                   note.name.data[note.name.size - 1] == '\0';
    return is_text ? (const char *)note.name.data : "";
}

status_t builds_inputs(pc_dataset *dataset, const struct listed_build *build, struct slice *notes,
                       struct origin *origin) {
    const struct piece *piece = NULL;
    if (build->inputs.name.size)
        TRY(build_piece(dataset, (struct listed_piece *)&build->inputs, true, &piece));
    *notes = piece ? buffer_slice(&piece->bytes) : NO_SLICE;
    *origin = (struct origin){dataset->cache, text_of_note(*notes, NOTE_PROJECT),
                              text_of_note(*notes, NOTE_DIRECTORY), NULL};
    return ST_OK;
}

static status_t add_key(void *keys, const struct noted_row *row) {
    return pc_key_list_add(keys, bytes_of_slice(row->key));
}

status_t build_add_keys(pc_dataset *dataset, const struct listed_build *build, size_t limit,
                        pc_key_list *keys) {
    return build_visit_rows(dataset, build, limit, add_key, keys);
}
