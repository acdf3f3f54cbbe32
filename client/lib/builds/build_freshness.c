/* Whether a build's manifests, code and upstream builds are as they were. */
#include <stdlib.h>

#include "build_names.h"
#include "freshness.h"
#include "job.h"
#include "json_fields.h"
#include "noted_files.h"
#include "text.h"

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
        *(now ? &stayed : &gone) += note.digest != 0;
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
    status_t status = place.is_pinned ? ST_MISS : names_find_latest(place.dataset, &latest);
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

static status_t check(pc_dataset *dataset, const struct listed_build *build) {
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

status_t freshness_of_build(pc_dataset *dataset, struct listed_build *build) {
    if (!build->verdict) {
        status_t status = build_is_later(dataset, build) ? ST_OK : check(dataset, build);
        TRY(status == ST_STALE ? ST_OK : status);
        char *verdict = strdup(status == ST_STALE ? failure_text() : "");
        if (!verdict)
            return fail_memory();
        if (!atomic_compare_exchange_strong(&build->verdict, &(char *){NULL}, verdict))
            free(verdict);
    }
    return build->verdict[0] ? fail(ST_STALE, "%s", build->verdict) : ST_OK;
}
