#include "file_sets.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "canonical.h"
#include "command_files.h"
#include "following.h"
#include "json_fields.h"
#include "reads.h"

/* Evidence has room for 1 MiB. Past this size a folder stands for its files, and after each further step the
 * folder above it does. */
enum { ROOM_FOR_FILES = 300000, ROOM_STEP = 50000, MAX_STEPS = 6 };

#define WHOLE_FOLDER "/**"
#define ABSENT "0000000000000000"

/* Releases the value. */
static uint64_t digest_json(json_t *value) {
    SCOPED_BUFFER text = {0};
    if (value)
        canonical_append(&text, value);
    uint64_t digest = value && !text.failed ? checksum_64(buffer_slice(&text), 0) : 0;
    json_decref(value);
    return digest;
}

static struct formatted in_hex(uint64_t digest) {
    return text_format("%016" PRIx64, digest);
}

/* ---- Files as they are ---- */

static struct path path_of(const char *label) {
    SCOPED_BUFFER name = {0};
    if (slice_starts_with(slice_of_text(label), slice_of_text(HEX_LABEL)))
        buffer_append_from_hex(&name, label + strlen(HEX_LABEL));
    struct path path = path_format("%s", name.size ? buffer_text(&name) : label);
    if (!slice_starts_with(slice_of_text(path.text), slice_of_text(PROGRAM_LABEL)))
        return path;
    path = command_files_program(path.text + strlen(PROGRAM_LABEL));
    return command_files_is_system(path.text) ? path_format("/") : path;
}

struct stat sets_stat(const char *label) {
    struct stat found;
    return stat(path_of(label).text, &found) == 0 ? found : (struct stat){0};
}

/* Its bytes are in the order in which uses.h has them. */
static json_t *digest_now(const struct file_sets *sets, const char *label) {
    struct path path = path_of(label);
    if (path_has_suffix(label, WHOLE_FOLDER)) {
        json_t *whole = uses_digest(sets->producer->cache, path_parent(path.text).text);
        return whole ? whole : json_string(ABSENT);
    }
    unsigned kind = strlen(path.text) > 1 && path_has_suffix(path.text, "/") ? TRACE_FOLDER : TRACE_ASKED;
    uint64_t digest;
    status_t status = input_digest(&(struct origin){sets->producer->cache, "", "", NULL}, kind,
                                   slice_of_text(path.text), &digest);
    return json_string(status == ST_OK ? in_hex(__builtin_bswap64(digest)).text : ABSENT);
}

static const char *first_digest(struct file_sets *sets, const char *label) {
    if (!json_object_get(sets->digests, label))
        json_object_set_new(sets->digests, label, digest_now(sets, label));
    return field_text(sets->digests, label);
}

/* ---- Sets ---- */

static struct formatted add_set(struct file_sets *sets, json_t *set) {
    struct formatted id = in_hex(digest_json(json_incref(set)));
    sets->unstored += !json_object_get(sets->used, id.text);
    json_object_set(sets->known, id.text, set);
    json_object_set(sets->used, id.text, set);
    return id;
}

void sets_learn(struct file_sets *sets, const json_t *evidence) {
    json_auto_t *copy = json_deep_copy(json_object_get(evidence, "sets"));
    json_object_update_recursive(sets->known, copy);
}

status_t sets_init(struct file_sets *sets, const struct producer *producer, const json_t *recipe,
                   const struct uses *uses) {
    *sets = (struct file_sets){sets->began,   producer,      recipe,        uses,
                               json_object(), json_object(), json_object(), json_object(),
                               json_object(), json_object(), .size = 0};
    json_auto_t *files = uses_all(sets->uses);
    json_t *config = uses_portable_config(producer_config(sets->producer), sets->recipe);
    if (!(sets->config = digest_json(config)) || !files || !sets->gone)
        return fail_memory();
    memcpy(sets->own, add_set(sets, files).text, SET_ID_SIZE);
    return ST_OK;
}

void sets_fini(struct file_sets *sets) {
    json_t *objects[] = {sets->known, sets->used, sets->digests, sets->runs, sets->written, sets->gone};
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        json_decref(objects[i]);
}

/* An output has null for its digest. `into`, which may be NULL, gets each set. */
static json_t *join(const struct file_sets *sets, struct slice name, json_t *into) {
    json_auto_t *files = json_object();
    for (size_t at = 0; at <= name.size; at += SET_ID_SIZE) {
        struct slice id = at < name.size ? slice_of(name.data + at, smaller(SET_ID_SIZE, name.size - at))
                                         : slice_of(name.data, smaller(name.size, OWN_NAME_SIZE));
        json_t *set = json_object_getn(sets->known, (const char *)id.data, id.size);
        if (set ? json_object_update(files, set) != 0 : at < name.size)
            return NULL;
        if (set && into)
            json_object_setn(into, (const char *)id.data, id.size, set);
    }
    return name.size && name.size % SET_ID_SIZE == 0 ? json_incref(files) : NULL;
}

/* The `read_kind` before the digest of a file that the command has read, and 0 for any other entry of a set.
 */
static int kind_in(const json_t *entry) {
    return json_string_length(entry) == SET_ID_SIZE + 1 ? json_string_value(entry)[0] : 0;
}

static const char *digest_in(const json_t *entry) {
    return kind_in(entry) ? json_string_value(entry) + 1 : json_string_value(entry);
}

json_t *sets_labels(const struct file_sets *sets, struct slice name) {
    json_auto_t *files = join(sets, name, NULL);
    json_t *labels = files ? json_object() : NULL;
    const char *label;
    json_t *entry;
    json_object_foreach (files, label, entry) {
        if (!json_is_null(entry))
            json_object_set_new(labels, label,
                                json_is_string(entry) ? json_string(digest_in(entry)) : json_incref(entry));
    }
    return labels;
}

bool sets_is_named_but_gone(const struct file_sets *sets, const char *label) {
    return strstr(field_text(json_object_get(sets->recipe, "options"), "exec"), label) &&
           access(label, F_OK) != 0;
}

/* A file that is gone cannot be checked, and is no reason to compute. */
static bool forgives(struct file_sets *sets, const char *label, int kind, bool is_own) {
    bool is_named = !kind && sets_is_named_but_gone(sets, label);
    if (kind == READ_LIBRARY || (kind == READ_OPENED && !is_own))
        return true;
    return (is_named || kind == READ_OPENED) && !sets->needs_all &&
           json_object_set_new(sets->gone, label, json_true()) == 0;
}

json_t *sets_changes(struct file_sets *sets, struct slice name) {
    json_auto_t *files = join(sets, name, NULL);
    json_t *changes = files ? uses_all(sets->uses) : NULL;
    const char *label;
    json_t *then;
    json_object_foreach (files, label, then) {
        int kind = kind_in(then);
        if (kind)
            json_object_set_new(changes, label, json_string(first_digest(sets, label)));
        const json_t *now = json_object_get(changes, label);
        bool is_same =
            kind ? strcmp(field_text(changes, label), digest_in(then)) == 0 : json_equal(now, then);
        bool is_gone = !now || strcmp(field_text(changes, label), ABSENT) == 0;
        if (is_same || json_is_null(then) ||
            (is_gone && forgives(sets, label, kind, name.size <= OWN_NAME_SIZE)))
            json_object_del(changes, label);
        else if (!now)
            json_object_set_new(changes, label, json_null());
    }
    return changes;
}

/* Releases the changes. */
static uint64_t code_of(const struct file_sets *sets, struct slice name, json_t *changes) {
    return digest_json(json_pack("[s, s%, o]", in_hex(sets->config).text, name.data, name.size, changes));
}

status_t sets_code(void *context, struct slice name, uint64_t *digest) {
    struct file_sets *sets = context;
    json_t *changes = sets_changes(sets, name);
    /* A rebuild that resumes may have nothing left to run. */
    if (changes && !json_object_size(changes) && sets->is_for_draft) {
        json_decref(join(sets, name, sets->used));
        if (!sets_know_first_run(sets))
            memcpy(sets->own, name.data, smaller(name.size, OWN_NAME_SIZE));
    }
    *digest = changes ? code_of(sets, name, changes) : 0;
    return ST_OK;
}

void sets_give_default_trace(json_t *evidence, uint64_t row) {
    SCOPED_BUFFER trace = {0};
    SCOPED_BUFFER hex = {0};
    trace_append(&trace, (struct trace_entry){TRACE_FOUNDATION, NO_SLICE, FOUNDATION_UNKNOWN});
    trace_append(&trace, (struct trace_entry){TRACE_CODE, slice_of_text(field_text(evidence, "code_name")),
                                              field_hex(evidence, "code")});
    if (row)
        trace_append(&trace, (struct trace_entry){TRACE_ROW, NO_SLICE, row});
    buffer_append_hex(&hex, buffer_slice(&trace));
    json_object_set_new(evidence, "trace", json_string(buffer_text(&hex)));
}

json_t *sets_evidence(const struct file_sets *sets) {
    struct slice own = slice_of_text(sets->own);
    json_t *evidence =
        json_pack("{s:s, s:s, s:o, s:O, s:s, s:b}", "code_name", sets->own, "code",
                  in_hex(code_of(sets, own, json_object())).text, "labels", sets_labels(sets, own), "sets",
                  sets->used, "foundation", in_hex(FOUNDATION_TRACED).text, "chosen", true);
    sets_give_default_trace(evidence, 0);
    return evidence;
}

/* ---- Runs of the command ---- */

void sets_add_output(struct file_sets *sets, const char *label) {
    if (!sets_know_first_run(sets))
        return;
    if (!json_object_get(sets->known, sets->own))
        json_object_set_new(sets->known, sets->own, json_object());
    json_t *outputs = json_object_get(sets->known, sets->own);
    sets->unstored += !json_object_get(outputs, label) || !json_object_get(sets->used, sets->own);
    json_object_set(sets->used, sets->own, outputs);
    json_object_set_new(outputs, label, json_null());
}

static bool is_top(const char *folder) {
    return !folder[0] || strcmp(folder, ".") == 0 || strcmp(folder, "/") == 0;
}

/* A file that the command fetches and then reads is an input. One that it keeps changing is not. */
static status_t find_outputs(struct file_sets *sets, json_t *inputs, json_t *written, json_t *outputs) {
    json_auto_t *named = NULL;
    TRY(json_object_size(written) ? uses_named(sets->producer, sets->recipe, &named) : ST_OK);
    const char *label;
    json_t *value;
    json_object_foreach (written, label, value) {
        const json_t *then = json_object_get(sets->uses->named, label);
        then = then ? then : json_object_get(sets->digests, label);
        bool is_read = json_object_get(inputs, label);
        json_auto_t *now = is_read ? digest_now(sets, label) : NULL;
        bool has_changed = then && !json_equal(then, now) && strcmp(json_string_value(then), ABSENT) != 0;
        if (is_read && !has_changed)
            json_object_set(sets->digests, label, now);
        else if (then || json_object_get(named, label))
            json_object_set(outputs, label, value);
        for (struct path above = path_parent(label); !is_top(above.text); above = path_parent(above.text))
            if (json_object_get(named, above.text) &&
                !json_equal(json_object_get(named, above.text),
                            json_object_get(sets->uses->named, above.text)))
                json_object_set(outputs, above.text, value);
    }
    json_object_foreach (sets->uses->declared, label, value) {
        json_object_del(outputs, label);
    }
    return json_object_update(sets->written, written) == 0 ? ST_OK : fail_memory();
}

/* What stands for the file in a set of a later run. Empty if nothing has room. */
static struct path fit_label(const struct file_sets *sets, const char *label) {
    struct path path = path_format("%s", label);
    if (sets->size < ROOM_FOR_FILES || !sets_know_first_run(sets))
        return path;
    size_t steps = 1 + (sets->size - ROOM_FOR_FILES) / ROOM_STEP;
    char real[PATH_MAX];
    for (size_t i = 0;
         i < steps && realpath(path_parent(path.text).text, real) && !command_files_is_workplace(real); i++)
        path = path_parent(path.text);
    if (strcmp(path.text, label) != 0)
        return path_format("%s" WHOLE_FOLDER, path.text);
    return steps <= MAX_STEPS ? path : (struct path){""};
}

static status_t take_run(struct file_sets *sets, const char *run, const json_t *reads) {
    json_t *inputs = json_object_get(reads, "inputs");
    json_auto_t *outputs = json_object();
    TRY(find_outputs(sets, inputs, json_object_get(reads, "written"), outputs));
    json_auto_t *common = join(sets, slice_of_text(sets->own), NULL);
    json_auto_t *set = json_object();
    const char *label;
    json_t *kind;
    json_object_foreach (inputs, label, kind) {
        if (json_object_get(common, label) || json_object_get(outputs, label))
            continue;
        struct path fitting = fit_label(sets, label);
        if (!fitting.text[0])
            return fail(ST_IO,
                        "the command reads too many files of the working directory to follow, such as %s; "
                        "move them into a folder",
                        QUOTE_TEXT(label));
        sets->size +=
            json_object_get(set, fitting.text) ? 0 : strlen(fitting.text) + SET_ID_SIZE + strlen("'':'k',");
        json_t *entry = json_sprintf("%s%s", json_string_value(kind), first_digest(sets, fitting.text));
        if (json_object_set_new(set, fitting.text, entry) != 0)
            return fail_memory();
    }
    bool is_first = !sets_know_first_run(sets);
    json_t *name =
        json_sprintf("%s%s", sets->own, is_first || json_object_size(set) ? add_set(sets, set).text : "");
    if (json_object_set_new(sets->runs, run, name) != 0)
        return fail_memory();
    memcpy(sets->own, json_string_value(name), OWN_NAME_SIZE);
    json_object_foreach (outputs, label, kind) {
        sets_add_output(sets, label);
    }
    return ST_OK;
}

status_t sets_take(struct file_sets *sets, const json_t *reply, struct buffer *trace) {
    const char *run = field_text(reply, "run");
    if (sets->known && json_object_get(reply, "reads"))
        TRY(take_run(sets, run, json_object_get(reply, "reads")));
    struct slice name = slice_of_text(run[0] ? field_text(sets->runs, run) : sets->own);
    if (sets->known && trace)
        trace_append(trace, (struct trace_entry){TRACE_CODE, name, code_of(sets, name, json_object())});
    return trace ? buffer_status(trace) : ST_OK;
}

/* ---- Edits during a build ---- */

static double seconds_of(struct timespec time) {
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* A file is looked at only after the run that reads it, so its time has to tell of an edit in between. */
status_t sets_find_edits(struct file_sets *sets, json_t **edits) {
    SCOPED_USES uses;
    TRY(uses_init(&uses, sets->producer, sets->recipe, false));
    json_auto_t *now = uses_all(&uses);
    json_auto_t *files = json_copy(now);
    const char *label;
    json_t *value;
    json_object_foreach (sets->runs, label, value) {
        json_object_update_new(files, join(sets, slice_of_text(json_string_value(value)), NULL));
    }
    json_auto_t *then = uses_all(sets->uses);
    *edits = json_object();
    json_object_foreach (files, label, value) {
        bool is_read = kind_in(value) != 0;
        struct stat found = sets_stat(label);
        double changed = S_ISREG(found.st_mode) ? seconds_of(found.st_ctim) : 0;
        json_auto_t *digest = is_read ? digest_now(sets, label) : json_incref(json_object_get(now, label));
        bool is_touched = is_read && changed > seconds_of(sets->began) && changed < (double)time(NULL) + 1 &&
                          !json_object_get(sets->written, label);
        if (digest && !json_is_null(value) &&
            (is_touched || !json_equal(digest, json_object_get(is_read ? sets->digests : then, label))))
            json_object_set_new(*edits, label, json_pack("[O, f]", digest, changed));
    }
    return *edits ? ST_OK : fail_memory();
}
