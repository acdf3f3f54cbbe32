#include "row_list.h"

#include <stdlib.h>

#include "json_fields.h"
#include "record.h"
#include "text.h"

enum { MAX_NOTED_READS = 16 };
/* A trace has 0 for a path that is absent, 1 for a folder and 2 for anything else but a file. */
enum { LAST_NON_FILE_DIGEST = 2 };

bool row_list_next_file(struct slice *notes, struct trace_entry *file) {
    while (trace_next(notes, file))
        if (file->kind == NOTE_FILE)
            return true;
    return false;
}

status_t row_list_find_holder(struct build *build, struct slice key, uint64_t source, struct holder *holder) {
    status_t status;
    while ((status = builds_next_holder(build->dataset, key, holder)) == ST_OK)
        if (json_object_get(holder->head, "inputs") && holder->row.source == source)
            break;
    return status;
}

void row_list_name(const struct origin *origin, struct slice path, struct buffer *name) {
    struct slice project = slice_of_text(origin->project);
    bool is_in_project = project.size > 1 && slice_starts_with(path, project);
    buffer_append(name, "", is_in_project);
    path = slice_after(path, is_in_project ? project.size : 0);
    buffer_append(name, path.data, path.size);
}

/* ---- Rows ---- */

struct making {
    struct build *build;
    struct origin origin;
    status_t (*add)(void *context, struct noted_row row);
    void *context;
    struct buffer notes, name, reads, earlier_reads;
    json_t *upstreams; /* a set, of names in hex */
    struct row_group group;
};

static void note_path(struct making *making, struct buffer *notes, enum note_kind kind, struct slice path,
                      uint64_t digest) {
    making->name.size = 0;
    row_list_name(&making->origin, path, &making->name);
    note_file(notes, &making->origin, (struct trace_entry){kind, buffer_slice(&making->name), digest},
              making->build->listing.settled);
}

/* A record's name in a trace is a socket, an address and a key, with NULs between. Its dataset's lacks the
 * key. */
static void note_upstream(struct making *making, struct slice name) {
    const uint8_t *first = name.size ? memchr(name.data, '\0', name.size) : NULL;
    const uint8_t *second =
        first ? memchr(first + 1, '\0', name.size - (size_t)(first + 1 - name.data)) : NULL;
    if (!second)
        return;
    making->name.size = 0;
    buffer_append_hex(&making->name, slice_of(name.data, (size_t)(second + 1 - name.data)));
    json_object_set_new(making->upstreams, buffer_text(&making->name), json_true());
}

static bool was_read_before(const struct making *making, uint64_t digest) {
    return making->earlier_reads.size &&
           memmem(making->earlier_reads.data, making->earlier_reads.size, &digest, sizeof digest);
}

/* A reader finds a file that all rows share, such as a lexicon, once, and so needs no time for it. */
static void note_reads(struct making *making, struct slice trace) {
    size_t noted = 0;
    making->reads.size = 0;
    for (struct trace_entry entry; trace_next(&trace, &entry);) {
        if (entry.kind >= TRACE_RECORD && entry.kind <= TRACE_DATASET)
            note_upstream(making, entry.name);
        if (entry.kind != TRACE_FILE && entry.kind != TRACE_ASKED)
            continue;
        uint64_t name = checksum_64(entry.name, entry.digest);
        buffer_append(&making->reads, &name, sizeof name);
        if (entry.digest > LAST_NON_FILE_DIGEST && !was_read_before(making, name) &&
            noted++ < MAX_NOTED_READS)
            note_file(&making->notes, &making->origin,
                      (struct trace_entry){NOTE_READ, entry.name, entry.digest},
                      making->build->listing.settled);
    }
    struct buffer spare = making->earlier_reads;
    making->earlier_reads = making->reads;
    making->reads = spare;
}

static status_t add_row(void *context, size_t index, const struct record *head) {
    struct making *making = context;
    struct plan *plan = &making->build->plan;
    const struct row *row = plan_row(plan, making->group.rows[index]);
    struct slice key;
    struct slice files;
    TRY(plan_load_files(plan, making->group.rows[index], &key, &files));
    struct noted_row noted = {key, row_source_start(row), NO_SLICE};
    making->notes.size = 0;
    struct holder earlier = {0};
    status_t status = row->state == ROW_LACKING
                          ? row_list_find_holder(making->build, key, noted.source, &earlier)
                          : ST_MISS;
    if (status == ST_OK)
        return making->add(making->context, earlier.row);
    TRY(unless(ST_MISS, status));
    for (struct trace_entry note; trace_next(&files, &note);) {
        if (note.kind == NOTE_FILE)
            note_path(making, &making->notes, NOTE_FILE, note.name, note.digest);
        else if (note.kind == NOTE_REST)
            trace_append(&making->notes, note);
    }
    note_reads(making, head ? head->trace : NO_SLICE);
    TRY(buffer_status(&making->notes));
    noted.notes = buffer_slice(&making->notes);
    return making->add(making->context, noted);
}

/* Only Python code leaves files and records in a trace. */
static status_t add_group(struct making *making) {
    struct build *build = making->build;
    struct row_group *group = &making->group;
    if (!build->producer.type->calls_function) {
        for (size_t i = 0; i < group->count; i++)
            TRY(add_row(making, i, NULL));
        return ST_OK;
    }
    TRY(plan_load_group(&build->plan, group, false));
    status_t status = dataset_visit_heads(build->dataset, group->queries, group->count, add_row, making);
    return status == ST_NO_DATASET ? fail(ST_IO, "the dataset was dropped during the build; run it again")
                                   : status;
}

static status_t add_rows(struct making *making, const bool *is_wanted) {
    const struct plan *plan = &making->build->plan;
    const uint32_t *order = (const uint32_t *)plan->by_key.data;
    size_t count = plan->by_key.size / sizeof *order;
    /* Of rows with one key, the first has the record, and the others repeat it. */
    for (size_t first = 0, end; first < count; first = end) {
        bool counts = false;
        for (end = first; end < count && memcmp(plan_row(plan, order[first])->key_digest,
                                                plan_row(plan, order[end])->key_digest, DIGEST_SIZE) == 0;
             end++)
            counts |= !is_wanted || is_wanted[plan_row(plan, order[end])->manifest];
        if (counts && plan_has_record(plan, order[first]))
            making->group.rows[making->group.count++] = order[first];
        if (making->group.count == GROUP_SIZE) {
            TRY(add_group(making));
            making->group.count = 0;
        }
    }
    return add_group(making);
}

/* ---- Inputs ---- */

static uint64_t digest_from_hex(const char *hex) {
    return __builtin_bswap64(strtoull(FORMAT("%.16s", hex), NULL, 16));
}

static void note_source(struct making *making, struct buffer *inputs, const json_t *file, struct slice path) {
    struct trace_entry note = {(enum trace_kind)field_number(file, "kind"), path,
                               digest_from_hex(field_text(file, "digest"))};
    struct stat found;
    /* A data file that has changed during the build is taken for a log. */
    if (!json_object_get(file, "names")) {
        if (stat(PATH("%.*s", (int)path.size, path.data), &found) == 0 &&
            (uint64_t)found.st_ctim.tv_sec * 1000000 + (uint64_t)found.st_ctim.tv_nsec / 1000 <
                making->build->listing.settled)
            note_path(making, inputs, (enum note_kind)note.kind, path, note.digest);
        return;
    }
    /* Without a time, as the file may have been edited since it was imported. */
    making->name.size = 0;
    row_list_name(&making->origin, path, &making->name);
    note.name = buffer_slice(&making->name);
    trace_append(inputs, note);
    const char *name;
    json_t *digest;
    json_object_foreach (json_object_get(file, "names"), name, digest)
        trace_append(inputs, (struct trace_entry){NOTE_DEFINITION, slice_of_text(name),
                                                  strtoull(json_string_value(digest), NULL, 16)});
}

static void note_code(struct making *making, struct buffer *inputs, const json_t *files) {
    for (size_t i = 0; i < json_array_size(files); i++) {
        SCOPED_BUFFER path = {0};
        buffer_append_from_hex(&path, field_text(json_array_get(files, i), "path"));
        note_source(making, inputs, json_array_get(files, i), buffer_slice(&path));
        inputs->failed |= path.failed;
    }
}

/* Those that `depends` names, and a command's scripts. */
static void note_used_files(struct making *making, struct buffer *inputs) {
    const struct build *build = making->build;
    json_auto_t *labels = build->sets.known ? sets_labels(&build->sets, slice_of_text(build->sets.own))
                                            : json_incref(build->uses.declared);
    const char *label;
    json_t *digest;
    json_object_foreach (labels, label, digest) {
        struct stat found;
        size_t size = json_string_length(digest);
        if (size >= 16 && !json_object_get(build->uses.installed, label) && stat(label, &found) == 0 &&
            S_ISREG(found.st_mode))
            note_path(making, inputs, NOTE_CODE, slice_of_text(label),
                      digest_from_hex(json_string_value(digest) + size - 16));
    }
}

static bool is_among(const json_t *manifests, const char *path) {
    json_auto_t *name = recipe_manifest_name(path);
    return !manifests || array_contains(manifests, name);
}

static status_t note_inputs(struct making *making, const json_t *manifests, struct buffer *inputs) {
    const struct build *build = making->build;
    const struct origin *origin = &making->origin;
    trace_append(inputs, (struct trace_entry){NOTE_PROJECT,
                                              slice_of(origin->project, strlen(origin->project) + 1), 0});
    trace_append(inputs, (struct trace_entry){NOTE_DIRECTORY,
                                              slice_of(origin->directory, strlen(origin->directory) + 1), 0});
    struct slice read = buffer_slice(&build->listing.manifests);
    for (struct trace_entry note; trace_next(&read, &note);)
        if (note.kind != NOTE_MANIFEST ||
            is_among(manifests, PATH("%.*s", (int)note.name.size, note.name.data)))
            note_path(making, inputs, note.kind, note.name, note.digest);
    json_auto_t *of_call =
        json_loads(build->request->origin.definitions ? build->request->origin.definitions : "[]", 0, NULL);
    note_code(making, inputs, json_object_get(build->choice, "definitions"));
    note_code(making, inputs, of_call);
    note_used_files(making, inputs);
    const struct row_origin *rows = &build->request->origin;
    if (rows->dataset.size) {
        trace_append(inputs, (struct trace_entry){NOTE_ROWS_FROM, rows->dataset, rows->dataset_digest});
        note_upstream(making, rows->dataset);
    }
    for (void *at = json_object_iter(making->upstreams); at;
         at = json_object_iter_next(making->upstreams, at)) {
        uint64_t latest;
        making->name.size = 0;
        buffer_append_from_hex(&making->name, json_object_iter_key(at));
        TRY(builds_latest(build->cache, buffer_slice(&making->name), &latest));
        trace_append(inputs, (struct trace_entry){NOTE_UPSTREAM, buffer_slice(&making->name), latest});
    }
    TRY(buffer_status(&making->name));
    return buffer_status(inputs);
}

status_t row_list_make(struct build *build, const json_t *manifests,
                       status_t (*add)(void *context, struct noted_row row), void *context,
                       struct buffer *inputs) {
    struct path room;
    struct making making = {build, build_origin(build, &room), add, context, .upstreams = json_object()};
    bool is_wanted[PLAN_MAX_MANIFESTS] = {0};
    for (size_t i = 0; manifests && i < json_array_size(build->plan.manifests); i++)
        is_wanted[i] = is_among(manifests, json_string_value(json_array_get(build->plan.manifests, i)));
    status_t status = making.upstreams ? add_rows(&making, manifests ? is_wanted : NULL) : fail_memory();
    if (status == ST_OK)
        status = note_inputs(&making, manifests, inputs);
    struct buffer *buffers[] = {&making.group.keys, &making.notes, &making.name, &making.reads,
                                &making.earlier_reads};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_fini(buffers[i]);
    json_decref(making.upstreams);
    return status;
}
