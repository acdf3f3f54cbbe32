#include "key_conflicts.h"

#include <stdlib.h>

#include "identity.h"
#include "json_fields.h"
#include "record.h"
#include "row_list.h"
#include "text.h"

enum { SAMPLED_ROWS = 64, SAMPLED_KEYS = 1024 };

/* ---- Another corpus ---- */

/* Also a column that may be the path of a file which the function opens itself. */
static bool next_path(struct slice *notes, struct trace_entry *file) {
    while (trace_next(notes, file))
        if (file->kind == NOTE_FILE || file->kind == NOTE_READ)
            return true;
    return false;
}

/* Without "." and "..". It need not exist. */
static bool find_folder(const struct origin *origin, const struct trace_entry *file, struct path *folder) {
    struct path path;
    if (input_locate(origin, file->name, &path) != ST_OK)
        return false;
    size_t size = 0;
    for (const char *at = path.text, *end; (end = strchr(at, '/')); at = end + 1) {
        struct slice step = slice_of(at, (size_t)(end - at));
        if (slice_is(step, "..")) {
            const char *last = memrchr(folder->text, '/', size);
            size = last ? (size_t)(last - folder->text) : 0;
        } else if (step.size && !slice_is(step, ".")) {
            size += (size_t)snprintf(folder->text + size, sizeof folder->text - size, "/%.*s", (int)step.size,
                                     at);
        }
    }
    folder->text[size] = '\0';
    return true;
}

/* "denoised" for "/data/denoised/s1" beside "/data/raw/s1", if the build runs in /data. */
static char *name_corpus(const struct origin *origin, struct path own, struct path other) {
    for (char *a, *b;
         (a = strrchr(own.text, '/')) > own.text && (b = strrchr(other.text, '/')) && strcmp(a, b) == 0;)
        *a = *b = '\0';
    bool is_inside = strlen(origin->directory) > 1 &&
                     slice_starts_with(slice_of_text(own.text), slice_of_text(origin->directory));
    SCOPED_BUFFER name = {0};
    text_append_printable(&name,
                          slice_after(slice_of_text(own.text), is_inside ? strlen(origin->directory) : 0));
    return name.failed ? NULL : strdup(buffer_text(&name));
}

static bool lies_in(const struct origin *origin, struct slice files, const char *start) {
    struct path folder;
    for (struct trace_entry file; next_path(&files, &file);)
        if (find_folder(origin, &file, &folder) &&
            slice_starts_with(slice_of_text(PATH("%s/", folder.text)), slice_of_text(start)))
            return true;
    return false;
}

status_t conflicts_recall_corpus(struct build *build) {
    struct path room;
    struct origin origin = build_origin(build, &room);
    json_auto_t *entries = NULL;
    TRY(variants_list(build->cache, pc_dataset_name(build->dataset), true, &entries));
    struct slice files = NO_SLICE;
    for (size_t i = 0; i < smaller(plan_count(&build->plan), SAMPLED_ROWS) && !files.size; i++)
        TRY(plan_load_files(&build->plan, i, &(struct slice){0}, &files));
    const char *best = "";
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *corpus = field_text(json_object_get(json_array_get(entries, i), "config"), CORPUS_KEY);
        struct path start = path_format("%s%s/", corpus[0] == '/' ? "" : origin.directory, corpus);
        if (corpus[0] && strlen(start.text) > longest && lies_in(&origin, files, start.text)) {
            best = corpus;
            longest = strlen(start.text);
        }
    }
    return !longest || (build->corpus = strdup(best)) ? ST_OK : fail_memory();
}

struct comparison {
    struct build *build;
    struct origin origin;
    size_t stayed;          /* rows whose files are in the same folder */
    size_t differing;       /* in another, with other contents */
    size_t agreeing;        /* rows that a build has from the same source */
    bool is_still_there;    /* one of those earlier files, as it was */
    struct path own, other; /* its folders */
};

static struct slice base_name(struct slice path) {
    const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? slice_after(path, (size_t)(slash + 1 - path.data)) : path;
}

/* Files of the source go by their order, and the others by their names. */
static bool find_counterpart(const struct trace_entry *ours, struct slice *files, struct slice notes,
                             struct trace_entry *theirs) {
    if (ours->kind == NOTE_FILE)
        return row_list_next_file(files, theirs);
    while (trace_next(&notes, theirs))
        if (theirs->kind == NOTE_READ && slice_equal(base_name(theirs->name), base_name(ours->name)))
            return true;
    return false;
}

static status_t compare_folders(struct comparison *comparison, struct slice files,
                                const struct holder *holder) {
    struct origin noted;
    status_t status = builds_inputs(comparison->build->dataset, holder->build, &(struct slice){0}, &noted);
    if (status != ST_OK)
        return unless(ST_CORRUPT, status);
    struct slice rest = holder->row.notes;
    bool has_stayed = false;
    for (struct trace_entry ours, theirs; next_path(&files, &ours);) {
        struct path own;
        struct path other;
        if (!find_counterpart(&ours, &rest, holder->row.notes, &theirs) ||
            !find_folder(&comparison->origin, &ours, &own) || !find_folder(&noted, &theirs, &other))
            continue;
        bool has_moved = strcmp(own.text, other.text) != 0;
        has_stayed |= !has_moved;
        if (has_moved && ours.kind == NOTE_READ &&
            input_digest(&comparison->origin, TRACE_FILE, ours.name, &ours.digest) != ST_OK)
            continue;
        if (!has_moved || ours.digest == theirs.digest || !theirs.digest)
            continue;
        if (!comparison->differing++) {
            uint64_t now;
            comparison->own = own;
            comparison->other = other;
            comparison->is_still_there =
                input_digest(&noted, TRACE_FILE, theirs.name, &now) == ST_OK && now == theirs.digest;
        }
        return ST_OK;
    }
    comparison->stayed += has_stayed;
    return ST_OK;
}

/* All wanted rows, and a sample of the unchanged. Each is held against the last build that has its key. */
static status_t compare_rows(struct comparison *comparison) {
    struct plan *plan = &comparison->build->plan;
    size_t sampled = 0;
    for (size_t i = plan->first; i < plan_count(plan); i++) {
        bool is_unchanged = plan_row(plan, i)->state == ROW_UNCHANGED;
        if (is_unchanged ? sampled++ >= SAMPLED_ROWS : plan_row(plan, i)->state != ROW_WANTED)
            continue;
        struct slice key;
        struct slice files;
        struct holder holder = {0};
        TRY(plan_load_files(plan, i, &key, &files));
        status_t status = builds_next_holder(comparison->build->dataset, key, &holder);
        if (status == ST_MISS)
            continue;
        TRY(status);
        TRY(compare_folders(comparison, files, &holder));
        comparison->agreeing += holder.row.source == row_source_start(plan_row(plan, i));
    }
    return ST_OK;
}

/* ---- One key, two sources ---- */

static bool is_from_a_call(const json_t *head) {
    return !json_array_size(json_object_get(head, "manifests")) && !json_object_get(head, "is_named");
}

/* Whether the other build would read something else by now too. */
static status_t is_corrected(const struct comparison *comparison, const struct holder *holder,
                             bool *corrected) {
    const struct build *build = comparison->build;
    const json_t *own = build->listing.head;
    /* Nothing tells where a program's rows came from. Two calls whose rows are otherwise alike have read one
     * list. */
    bool are_alike = comparison->agreeing || head_sum(holder->head, "rows") == plan_count(&build->plan);
    *corrected = is_from_a_call(own) && is_from_a_call(holder->head) && are_alike;
    struct slice inputs;
    struct origin noted;
    status_t status = builds_inputs(build->dataset, holder->build, &inputs, &noted);
    *corrected |= status == ST_CORRUPT;
    TRY(unless(ST_CORRUPT, status));
    struct trace_entry note;
    for (struct slice rest = holder->row.notes; !*corrected && row_list_next_file(&rest, &note);)
        *corrected = !note.digest || builds_file_differs(&comparison->origin, &noted, &note);
    while (!*corrected && trace_next(&inputs, &note))
        *corrected = note.kind == NOTE_MANIFEST ? builds_file_differs(&comparison->origin, &noted, &note)
                                                : note.kind == NOTE_ROWS_FROM &&
                                                      slice_equal(note.name, build->request->origin.dataset);
    return ST_OK;
}

static status_t check_row(const struct comparison *comparison, size_t index) {
    struct build *build = comparison->build;
    struct slice key;
    TRY(plan_load(&build->plan, index, &key, NULL));
    status_t status;
    for (struct holder holder = {0}; (status = builds_next_holder(build->dataset, key, &holder)) == ST_OK;) {
        bool corrected = !json_object_get(holder.head, "inputs") ||
                         strcmp(holder.tag, build->listing.tag) == 0 ||
                         holder.row.source == row_source_start(plan_row(&build->plan, index));
        TRY(corrected ? ST_OK : is_corrected(comparison, &holder, &corrected));
        if (!corrected)
            return fail(
                ST_BAD_VALUE,
                "the build %s has the key %s from another row or file, so its record was not replaced; "
                "correct that one too, or give the rows keys or a dataset of their own, or drop that build "
                "with `phonocache flush %s@%.*s "
                "--tag TAG`",
                QUOTE_TEXT(holder.tag), QUOTE(key), pc_dataset_name(build->dataset), SHORT_FINGERPRINT_LENGTH,
                pc_dataset_fingerprint(build->dataset));
    }
    return unless(ST_MISS, status);
}

/* ---- Builds that nothing names ---- */

/* The tag of the last build from a pipe, or with this tag, that has one of the first rows' keys. NULL if none
 * has. */
static status_t find_overlap(struct build *build, const char *wanted, const char **tag) {
    *tag = NULL;
    size_t count = plan_count(&build->plan);
    for (size_t i = 0; i < count; i += count / SAMPLED_KEYS + 1) {
        struct slice key;
        TRY(plan_load(&build->plan, i, &key, NULL));
        status_t status;
        for (struct holder holder = {0};
             (status = builds_next_holder(build->dataset, key, &holder)) == ST_OK;) {
            if (strcmp(wanted, wanted[0] == '-' ? field_text(holder.head, "given") : holder.tag) == 0) {
                *tag = holder.tag;
                return ST_OK;
            }
        }
        TRY(unless(ST_MISS, status));
    }
    return ST_OK;
}

/* Rows from a pipe replace only a build that they have keys in common with. A call's tag is fixed, so it
 * warns. */
static status_t settle_tag(struct build *build, const json_t *heads) {
    struct listing *listing = &build->listing;
    const json_t *replaced = json_object_get(heads, listing->tag);
    bool is_piped = strcmp(field_text(listing->head, "given"), "-") == 0 && !build->request->tag;
    if (!head_is_finished(replaced) || build->plan.first || build->shard.count ||
        !(is_piped || is_from_a_call(listing->head)))
        return ST_OK;
    const char *tag;
    TRY(builds_refresh(build->dataset));
    TRY(find_overlap(build, is_piped ? "-" : listing->tag, &tag));
    if (!is_piped && !tag)
        reporter_say(build->reporter,
                     "warning: these rows take the place of the %ju other ones that this call has built "
                     "before; to keep both, give each a --tag",
                     (uintmax_t)head_sum(replaced, "rows"));
    if (!is_piped)
        return ST_OK;
    unsigned number = 2;
    while (!tag && head_is_finished(json_object_get(heads, FORMAT("-#%u", number))))
        number++;
    free(listing->tag);
    return (listing->tag = strdup(tag ? tag : FORMAT("-#%u", number))) ? ST_OK : fail_memory();
}

status_t conflicts_check(struct build *build) {
    struct plan *plan = &build->plan;
    json_auto_t *heads = NULL;
    if (build->request->expects_others)
        return ST_OK;
    TRY(builds_heads(build->dataset, true, &heads));
    TRY(settle_tag(build, heads));
    if (!plan->counts[ROW_WANTED] || !json_object_size(heads))
        return ST_OK;
    TRY(builds_refresh(build->dataset));
    struct path room;
    struct comparison comparison = {.build = build, .origin = build_origin(build, &room)};
    TRY(compare_rows(&comparison));
    bool is_other_corpus = comparison.differing && !comparison.stayed && !build->producer.type->brings_rows &&
                           (comparison.is_still_there || comparison.differing > plan->counts[ROW_UNCHANGED]);
    if (is_other_corpus && build->may_move) {
        char *corpus = name_corpus(&comparison.origin, comparison.own, comparison.other);
        bool is_news = corpus && !(build->corpus && strcmp(corpus, build->corpus) == 0);
        free(build->corpus);
        build->corpus = corpus;
        if (!corpus || is_news)
            return corpus ? ST_MISS : fail_memory();
    } else if (is_other_corpus && plan->first) {
        return fail(ST_BAD_VALUE,
                    "the rows in %s have the keys of those in %s, whose records they would replace; build "
                    "them into a dataset of their own",
                    QUOTE_TEXT(comparison.own.text), QUOTE_TEXT(comparison.other.text));
    }
    for (size_t i = plan->first; i < plan_count(plan); i++)
        TRY(plan_row(plan, i)->state == ROW_WANTED ? check_row(&comparison, i) : ST_OK);
    return ST_OK;
}
