#include "freshness.h"

#include <stdlib.h>

#include "build_list.h"
#include "job.h"
#include "json_fields.h"
#include "noted_files.h"
#include "parallel.h"
#include "upstream.h"

/* A function may read its own dataset, so records can lie behind each other without end. */
enum { MAX_DEPTH_UPSTREAM = 8, KEYS_PER_TASK = 1024, LOOKING_THREADS = 8 };

static _Thread_local unsigned depth;

static bool dataset_checks(const pc_dataset *dataset) {
    return !dataset->options.unchecked;
}

/* Another job has run it since this one began, perhaps on its own copy of the files. */
static bool build_is_later(pc_dataset *dataset, const struct listed_build *build) {
    return build->started > job_horizon(dataset);
}

/* Where the handle's names of files lead first. */
static struct origin reader_origin(const pc_dataset *dataset) {
    return (struct origin){dataset->cache, dataset->builds.project ? dataset->builds.project : "", "", NULL};
}

/* Without `may_look`, whatever is not known yet gives ST_BUSY. */
struct inquiry {
    pc_dataset *dataset;
    const struct record *head;
    bool may_look;
    const struct listed_build *blamed;
};

/* Whether the reader finds the build's first file in another place than the build did. */
static bool is_elsewhere(pc_dataset *dataset, const struct listed_build *build) {
    struct slice notes;
    struct origin origins[2] = {reader_origin(dataset)};
    struct trace_entry file;
    struct path paths[2];
    struct stat found[2];
    if (builds_inputs(dataset, build, &notes, &origins[1]) != ST_OK ||
        !notes_next_file(&notes, &file, &(uint64_t){0}) ||
        input_locate(&origins[0], file.name, &paths[0]) != ST_OK ||
        input_locate(&origins[1], file.name, &paths[1]) != ST_OK)
        return false;
    return stat(paths[0].text, &found[0]) == 0 &&
           (stat(paths[1].text, &found[1]) != 0 || found[0].st_ino != found[1].st_ino);
}

/* Adds what to run to the message of ST_STALE. `build` may be NULL. */
static status_t freshness_advise(pc_dataset *dataset, const struct listed_build *build, status_t status) {
    if (status != ST_STALE)
        return status;
    struct failure cause;
    failure_save(&cause, status);
    struct formatted advice = build ? build_advice(dataset, build, is_elsewhere(dataset, build))
                                    : text_format("run the code that computes it");
    if (depth)
        return fail(ST_STALE, "%s (first %s)", cause.text, advice.text);
    /* A report has the state beside the cause, and nothing to read. */
    if (dataset->builds.since == UINT64_MAX)
        return fail(ST_STALE, "%s; %s", cause.text, advice.text);
    return fail(ST_STALE, "%s, so it is stale; %s, or pass check=False to read it as it is", cause.text,
                advice.text);
}

/* ---- Upstream ---- */

/* Records have no times, so any later change there may be the one that was found. */
static status_t has_changed_since(pc_dataset *upstream, uint64_t since, bool *has_changed) {
    json_auto_t *entries = NULL;
    TRY(variants_list(upstream->cache, upstream->name, false, &entries));
    *has_changed = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        *has_changed |=
            larger(field_number(entry, "revision"), field_number(entry, "first_generation")) > since ||
            builds_last_start(entry, false) > since;
    }
    return ST_OK;
}

static status_t check_head(void *upstream, size_t index, const struct record *head) {
    (void)index;
    return head ? freshness_of_record(upstream, head) : ST_OK;
}

static status_t check_behind(const struct upstream_place *place) {
    if (place->is_pinned || depth == MAX_DEPTH_UPSTREAM)
        return ST_OK;
    depth++;
    status_t status =
        place->key.size ? dataset_visit_heads(place->dataset, &(pc_query){.key = bytes_of_slice(place->key)},
                                              1, check_head, place->dataset)
                        : builds_check_sample(place->dataset, SIZE_MAX);
    depth--;
    return status == ST_STALE         ? fail(status, "it was computed from the dataset %s, where %s",
                                             QUOTE_TEXT(place->dataset->name), failure_cause())
           : status == ST_INTERRUPTED ? status
                                      : ST_OK;
}

static uint64_t name_input(const pc_dataset *dataset, const struct trace_entry *entry) {
    return checksum_64(entry->name, dataset->identity.seed ^ entry->digest ^ entry->kind);
}

/* For a trace's entry of a record or a dataset. ST_STALE with the cause alone. */
static status_t freshness_of_upstream(pc_dataset *dataset, const struct trace_entry *entry) {
    uint64_t since = job_since(dataset);
    if (job_has_seen(name_input(dataset, entry), since))
        return ST_OK;
    struct upstream_place place;
    TRY(upstream_open(&dataset->builds.upstreams, dataset->cache, entry, dataset, &place));
    uint64_t now;
    status_t status = upstream_digest(&dataset->builds.upstreams, dataset->cache, entry, &now);
    TRY(status == ST_INTERRUPTED ? status : ST_OK);
    bool is_later = true;
    if (status == ST_BUSY || (status == ST_OK && now != entry->digest))
        TRY(has_changed_since(place.dataset, since, &is_later));
    else if (status == ST_OK)
        TRY(check_behind(&place));
    if (is_later) {
        if (since != UINT64_MAX)
            job_remember(name_input(dataset, entry), since);
        return ST_OK;
    }
    SCOPED_BUFFER name = {0};
    upstream_describe(entry, &name);
    failure_set("the %s %s has changed", place.key.size ? "record" : "dataset", buffer_text(&name));
    return ST_STALE;
}

/* ---- A build: its manifests, code and upstream builds ---- */

enum { PROBED_ROWS = 16 };

/* ST_OK if the edit has left the definitions alone that follow the file's note. A digest of 0 is that of a
 * name which the file lacks. One that starts with "?" may go. `is_unrelated` is set if most are gone. */
static status_t compare_definitions(const char *path, struct slice notes, bool *is_unrelated) {
    json_auto_t *names = json_array();
    struct slice rest = notes;
    for (struct trace_entry note; trace_next(&rest, &note) && note.kind == NOTE_DEFINITION;)
        if (json_array_append_new(names, json_stringn((const char *)note.name.data, note.name.size)) != 0)
            return fail_memory();
    definition_reader *reader = json_array_size(names) ? job_definition_reader() : NULL;
    json_auto_t *digests = reader ? reader(path, names) : NULL;
    if (!digests)
        return fail(ST_STALE, "%s has changed", QUOTE_TEXT(path));
    status_t status = ST_OK;
    size_t stayed = 0;
    size_t gone = 0;
    struct trace_entry note;
    for (size_t i = 0; i < json_array_size(names) && trace_next(&notes, &note); i++) {
        const char *text = json_string_value(json_array_get(digests, i));
        uint64_t now = text ? strtoull(text, NULL, 16) : 0;
        bool may_go = slice_starts_with(note.name, slice_of_text("?"));
        stayed += note.digest && now;
        gone += note.digest && !now;
        if (status == ST_OK && now != note.digest && (now || !may_go))
            status = fail(ST_STALE, "%s in %s has changed", QUOTE(slice_after(note.name, may_go)),
                          QUOTE_TEXT(path));
    }
    *is_unrelated = gone >= stayed;
    return status;
}

/* The reader's project may have another file of the same name, such as main.py. */
static status_t compare_code(const struct file_check *check, const struct trace_entry *file, const char *path,
                             struct slice notes) {
    bool is_unrelated = false;
    status_t status = compare_definitions(path, notes, &is_unrelated);
    if (status != ST_STALE || !is_unrelated)
        return status;
    struct file_check noted;
    struct path own;
    file_check_init(&noted, &check->origins[1], NULL, check->since);
    return file_check_run(&noted, file, 0, &own) == FILE_CHANGED
               ? compare_definitions(own.text, notes, &is_unrelated)
               : ST_OK;
}

static status_t check_files(const pc_dataset *dataset, struct file_check *check, struct slice notes,
                            size_t *noted, size_t *gone) {
    struct trace_entry file;
    for (uint64_t time; notes_next_file(&notes, &file, &time);) {
        bool is_code = file.kind == NOTE_CODE || file.kind == NOTE_SETTINGS;
        if ((is_code && dataset->builds.is_pinned) ||
            (file.kind == NOTE_SETTINGS && dataset->builds.has_settings))
            continue;
        struct path path;
        file.kind = TRACE_FILE;
        enum file_state state = file_check_run(check, &file, time, &path);
        ++*noted;
        *gone += state == FILE_GONE;
        if (state == FILE_CHANGED)
            TRY(compare_code(check, &file, path.text, notes));
    }
    return ST_OK;
}

static status_t check_upstream(pc_dataset *dataset, const struct trace_entry *note) {
    struct upstream_place place;
    TRY(upstream_open(&dataset->builds.upstreams, dataset->cache, note, dataset, &place));
    if (note->kind == NOTE_ROWS_FROM)
        return freshness_of_upstream(dataset, &(struct trace_entry){TRACE_DATASET, note->name, note->digest});
    struct latest latest;
    status_t status = place.is_pinned ? ST_MISS : upstream_find_latest(place.dataset, &latest);
    TRY(status == ST_INTERRUPTED ? status : ST_OK);
    if (status != ST_OK || latest.is_own || latest.fingerprint == note->digest ||
        latest.started > job_since(dataset))
        return ST_OK;
    return fail(ST_STALE, "the dataset %s, which it has read, has a newer build in another variant",
                QUOTE_TEXT(place.dataset->name));
}

struct probe {
    struct file_check *check;
    size_t *noted, *gone;
};

static status_t probe_row(void *context, const struct noted_row *row) {
    const struct probe *probe = context;
    struct slice notes = row->notes;
    struct trace_entry file;
    for (uint64_t time; notes_next_file(&notes, &file, &time); ++*probe->noted)
        *probe->gone +=
            file_check_run(probe->check, &(struct trace_entry){TRACE_FILE, file.name, file.digest}, time,
                           NULL) == FILE_GONE;
    return ST_OK;
}

static status_t check_build_inputs(pc_dataset *dataset, const struct listed_build *build) {
    struct slice notes;
    struct origin noted_origin;
    TRY(builds_inputs(dataset, build, &notes, &noted_origin));
    struct file_check files;
    struct origin reader = reader_origin(dataset);
    file_check_init(&files, &reader, &noted_origin, job_since(dataset));
    size_t noted = 0;
    size_t gone = 0;
    TRY(check_files(dataset, &files, notes, &noted, &gone));
    for (struct trace_entry note; trace_next(&notes, &note);)
        if (note.kind == NOTE_UPSTREAM || note.kind == NOTE_ROWS_FROM)
            TRY(check_upstream(dataset, &note));
    if (gone == noted)
        TRY(build_visit_rows(dataset, build, PROBED_ROWS, probe_row, &(struct probe){&files, &noted, &gone}));
    if (noted && gone == noted && job_may_warn(dataset))
        cache_log(
            dataset->cache,
            "dataset %s: none of its manifests, code and files is here, so nothing could be checked, and it "
            "is read as it was built",
            QUOTE_TEXT(dataset->name));
    return ST_OK;
}

/* ST_STALE with the cause alone. */
static status_t freshness_of_build(pc_dataset *dataset, struct listed_build *build) {
    if (!build->verdict) {
        status_t status = build_is_later(dataset, build) ? ST_OK : check_build_inputs(dataset, build);
        TRY(status == ST_STALE ? ST_OK : status);
        char *verdict = strdup(status == ST_STALE ? failure_text() : "");
        if (!verdict)
            return fail_memory();
        if (!atomic_compare_exchange_strong(&build->verdict, &(char *){NULL}, verdict))
            free(verdict);
    }
    return build->verdict[0] ? fail(ST_STALE, "%s", build->verdict) : ST_OK;
}

/* ---- A record's files ---- */

static uint64_t noted_time(struct slice notes, const struct trace_entry *input) {
    struct trace_entry file;
    for (uint64_t time; notes_next_file(&notes, &file, &time);)
        if (file.digest == input->digest && slice_equal(file.name, input->name))
            return time;
    return 0;
}

static status_t check_file(struct file_check *check, const struct trace_entry *input, uint64_t time) {
    struct path path;
    enum file_state state = file_check_run(check, input, time, &path);
    if (state == FILE_CHANGED)
        return fail(ST_STALE, "%s has changed", QUOTE_TEXT(path.text));
    return state == FILE_UNKNOWN && !check->may_look ? ST_BUSY : ST_OK;
}

static bool is_file(const struct trace_entry *entry) {
    return entry->kind >= TRACE_FILE && entry->kind <= TRACE_LINK;
}

static bool is_upstream(const struct trace_entry *entry) {
    return entry->kind >= TRACE_RECORD && entry->kind <= TRACE_DATASET;
}

static bool has_inputs(struct slice trace) {
    for (struct trace_entry entry; trace_next(&trace, &entry);)
        if (is_file(&entry) || is_upstream(&entry))
            return true;
    return false;
}

static status_t begin_files(pc_dataset *dataset, const struct listed_build *build, struct file_check *check) {
    struct slice inputs = NO_SLICE;
    struct origin noted;
    struct origin reader = reader_origin(dataset);
    TRY(build ? builds_inputs(dataset, build, &inputs, &noted) : ST_OK);
    file_check_init(check, &reader, inputs.size ? &noted : NULL, job_since(dataset));
    return ST_OK;
}

/* `build` says where paths led, and may be NULL. `notes` are those of the record's row. */
static status_t check_inputs(const struct inquiry *inquiry, const struct listed_build *build,
                             struct slice notes) {
    pc_dataset *dataset = inquiry->dataset;
    struct slice trace = inquiry->head->trace;
    if (!notes.size && !has_inputs(trace))
        return ST_OK;
    if (!inquiry->may_look &&
        (!dataset->builds.since || (build && build->inputs.name.size && !build->inputs.loaded)))
        return ST_BUSY;
    struct file_check check;
    TRY(begin_files(dataset, build, &check));
    check.may_look = inquiry->may_look;
    struct trace_entry entry;
    uint64_t time;
    for (struct slice rest = notes; notes_next_file(&rest, &entry, &time);)
        if (entry.kind == NOTE_FILE && entry.digest)
            TRY(check_file(&check, &(struct trace_entry){TRACE_FILE, entry.name, entry.digest}, time));
    while (trace_next(&trace, &entry)) {
        if (is_file(&entry))
            TRY(check_file(&check, &entry, noted_time(notes, &entry)));
        else if (is_upstream(&entry) && inquiry->may_look)
            TRY(freshness_of_upstream(dataset, &entry));
        else if (is_upstream(&entry) && !job_has_seen(name_input(dataset, &entry), check.since))
            return ST_BUSY;
    }
    return ST_OK;
}

/* ---- A record ---- */

static status_t check_holder(struct inquiry *inquiry, struct listed_build *build,
                             const struct noted_row *row) {
    inquiry->blamed = build;
    if (!inquiry->may_look && (!build->verdict || build->verdict[0]))
        return ST_BUSY;
    TRY(freshness_of_build(inquiry->dataset, build));
    status_t status = check_inputs(inquiry, build, row->notes);
    return status == ST_STALE && build_is_later(inquiry->dataset, build) ? ST_OK : status;
}

/* One fresh build that holds the record is enough. ST_MISS if none holds it, and `rival` is then one that has
 * the key from another source, or NULL. */
static status_t check_holders(struct inquiry *inquiry, struct build_list *list,
                              const struct listed_build **rival) {
    struct listed_build *stale = NULL;
    struct noted_row stale_row = {0};
    for (struct listed_build *build = list->builds; build < list->builds + list->count; build++) {
        struct noted_row row;
        status_t status =
            build->inputs.name.size
                ? build_find_row(inquiry->dataset, build, inquiry->head->key, inquiry->may_look, &row)
                : ST_MISS;
        if (status == ST_MISS)
            continue;
        TRY(status);
        if (row.source != source_start(inquiry->head->source)) {
            *rival = build;
        } else if ((status = check_holder(inquiry, build, &row)) != ST_STALE) {
            return status;
        } else if (!stale) {
            stale = build;
            stale_row = row;
        }
    }
    /* Once more, for its message. */
    return stale ? check_holder(inquiry, stale, &stale_row) : ST_MISS;
}

static bool has_later_build(const struct build_list *list, uint64_t since) {
    for (size_t i = 0; i < list->count; i++)
        if (field_number(list->builds[i].head, "stamp") > since)
            return true;
    return false;
}

/* A build has a row with the record's key and another source. That is no fault if the record was put, or has
 * been replaced under this job. */
static status_t excuse_other_source(const struct inquiry *inquiry) {
    pc_dataset *dataset = inquiry->dataset;
    struct build_list *list = dataset->builds.list;
    if (!trace_find(inquiry->head->trace, TRACE_BUILT, &(struct trace_entry){0}) ||
        (list && has_later_build(list, job_since(dataset))))
        return ST_OK;
    TRY(inquiry->may_look ? build_list_of(dataset, true, &list) : ST_BUSY);
    return has_later_build(list, job_since(dataset))
               ? ST_OK
               : fail(ST_STALE, "its record was computed from another row than the build's");
}

static status_t check_tagged(struct inquiry *inquiry) {
    struct listed_build *build = inquiry->dataset->builds.tagged;
    TRY(build || !inquiry->dataset->options.tag ? ST_OK
        : inquiry->may_look                     ? build_of_tag(inquiry->dataset, &build)
                                                : ST_BUSY);
    struct noted_row row;
    TRY(build ? build_find_row(inquiry->dataset, build, inquiry->head->key, inquiry->may_look, &row)
              : ST_MISS);
    if (row.source == source_start(inquiry->head->source))
        return check_holder(inquiry, build, &row);
    inquiry->blamed = build;
    TRY(inquiry->may_look ? freshness_of_build(inquiry->dataset, build) : ST_BUSY);
    /* If the row's file was corrected, another build may have its present record. */
    status_t status = check_inputs(inquiry, build, row.notes);
    TRY(status == ST_OK ? excuse_other_source(inquiry) : status == ST_STALE ? ST_OK : status);
    return ST_MISS;
}

static status_t check_record(struct inquiry *inquiry, bool refreshes) {
    pc_dataset *dataset = inquiry->dataset;
    status_t status = check_tagged(inquiry);
    if (status != ST_MISS)
        return status;
    struct build_list *list = dataset->builds.list;
    TRY(inquiry->may_look ? build_list_of(dataset, refreshes, &list) : list ? ST_OK : ST_BUSY);
    const struct listed_build *rival = NULL;
    if ((status = check_holders(inquiry, list, &rival)) != ST_MISS)
        return status;
    inquiry->blamed = rival;
    TRY(rival ? excuse_other_source(inquiry) : ST_OK);
    return check_inputs(inquiry, list->count ? list->builds : NULL, NO_SLICE);
}

status_t freshness_of_record(pc_dataset *dataset, const struct record *head) {
    struct inquiry inquiry = {dataset, head, true, NULL};
    status_t status = dataset_checks(dataset) ? check_record(&inquiry, false) : ST_OK;
    /* A build takes its pieces along when it is replaced. */
    if (status == ST_CORRUPT) {
        if (!dataset->builds.is_own)
            dataset->builds.tagged = NULL;
        status = dataset->builds.is_own ? ST_OK : check_record(&inquiry, true);
    }
    /* The record has been read, and a daemon or a remote in trouble is no reason to stop the job. */
    if (status == ST_UNAVAILABLE || status == ST_NO_DATASET)
        return ST_OK;
    return dataset_blame(dataset, head->key, freshness_advise(dataset, inquiry.blamed, status));
}

bool freshness_is_known(pc_dataset *dataset, const struct record *head) {
    return !dataset_checks(dataset) ||
           check_record(&(struct inquiry){dataset, head, false, NULL}, false) == ST_OK;
}

/* ---- Many ---- */

struct prefetch {
    pc_dataset *dataset;
    const pc_key_list *keys;
    const struct listed_build *build;
};

static status_t look_at_some(void *context, size_t task) {
    const struct prefetch *prefetch = context;
    struct file_check check;
    TRY(begin_files(prefetch->dataset, prefetch->build, &check));
    check.may_read = false;
    size_t end = smaller((task + 1) * KEYS_PER_TASK, pc_key_list_count(prefetch->keys));
    for (size_t i = task * KEYS_PER_TASK; i < end; i++) {
        struct noted_row row;
        struct trace_entry file;
        uint64_t time;
        if (build_find_row(prefetch->dataset, prefetch->build,
                           slice_of_bytes(pc_key_list_at(prefetch->keys, i)), false, &row) == ST_OK)
            while (notes_next_file(&row.notes, &file, &time))
                file_check_run(&check, &(struct trace_entry){TRACE_FILE, file.name, file.digest}, time, NULL);
    }
    return ST_OK;
}

static status_t skip_row(void *context, const struct noted_row *row) {
    (void)context, (void)row;
    return ST_OK;
}

static status_t look_ahead(pc_dataset *dataset, const pc_key_list *keys, const struct listed_build *build) {
    size_t tasks = (pc_key_list_count(keys) + KEYS_PER_TASK - 1) / KEYS_PER_TASK;
    /* The threads use what is in memory. */
    TRY(builds_inputs(dataset, build, &(struct slice){0}, &(struct origin){0}));
    TRY(build_visit_rows(dataset, build, SIZE_MAX, skip_row, NULL));
    job_since(dataset);
    return parallel_run((struct parallel){tasks, LOOKING_THREADS, look_at_some,
                                          .context = &(struct prefetch){dataset, keys, build}},
                        &dataset->cache->patience);
}

status_t builds_look_ahead(pc_dataset *dataset, const pc_key_list *keys) {
    struct listed_build *tagged = NULL;
    struct build_list *list = NULL;
    if (!dataset_checks(dataset) || pc_key_list_count(keys) <= KEYS_PER_TASK)
        return ST_OK;
    status_t status = build_of_tag(dataset, &tagged);
    if (status == ST_OK)
        status = tagged ? look_ahead(dataset, keys, tagged) : build_list_of(dataset, false, &list);
    for (size_t i = 0; status == ST_OK && list && i < list->count; i++)
        status = look_ahead(dataset, keys, &list->builds[i]);
    return status == ST_INTERRUPTED ? status : ST_OK;
}

static status_t check_sample(pc_dataset *dataset, size_t rows) {
    struct listed_build *build;
    struct build_list *list;
    TRY(dataset_blame(dataset, NO_SLICE, build_of_tag(dataset, &build)));
    if (!build) {
        TRY(dataset_blame(dataset, NO_SLICE, build_list_of(dataset, false, &list)));
        build = list->count ? list->builds : NULL;
    }
    if (!build)
        return ST_OK;
    SCOPED_KEYS keys = {0};
    TRY(dataset_blame(dataset, NO_SLICE,
                      freshness_advise(dataset, build, freshness_of_build(dataset, build))));
    TRY(dataset_blame(dataset, NO_SLICE, build_add_keys(dataset, build, rows, &keys)));
    TRY(builds_look_ahead(dataset, &keys));
    return dataset_visit_keys(dataset, &keys, check_head, dataset);
}

status_t builds_check_sample(pc_dataset *dataset, size_t rows) {
    status_t status = dataset_checks(dataset) ? check_sample(dataset, rows) : ST_OK;
    return status == ST_NO_DATASET ? ST_OK : status;
}
