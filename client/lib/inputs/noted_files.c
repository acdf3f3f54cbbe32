#include "noted_files.h"

#include <errno.h>

#include "checksum.h"
#include "clock.h"
#include "job.h"

static uint64_t micros_of(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

static uint64_t time_digest(const struct stat *file) {
    int64_t parts[] = {file->st_size, file->st_mtim.tv_sec, file->st_mtim.tv_nsec};
    return checksum_64(slice_of(parts, sizeof parts), 0) | 1;
}

void note_file(struct buffer *notes, const struct origin *origin, struct trace_entry file, uint64_t settled) {
    struct path path;
    struct stat found;
    trace_append(notes, file);
    /* Where times are whole seconds, one more write may leave them as they are. */
    if (input_locate(origin, file.name, &path) == ST_OK && stat(path.text, &found) == 0 &&
        micros_of(found.st_ctim) + (found.st_ctim.tv_nsec ? 0 : 2000000) < settled)
        trace_append(notes, (struct trace_entry){NOTE_TIME, NO_SLICE, time_digest(&found)});
}

bool notes_next_file(struct slice *notes, struct trace_entry *file, uint64_t *time) {
    while (trace_next(notes, file)) {
        if (file->kind != NOTE_FILE && file->kind != NOTE_READ &&
            (file->kind < NOTE_MANIFEST || file->kind > NOTE_CODE))
            continue;
        struct trace_entry next = {0};
        *time = notes->size && notes->data[0] == NOTE_TIME && trace_next(notes, &next) ? next.digest : 0;
        return true;
    }
    return false;
}

void file_check_init(struct file_check *check, const struct origin *reader, const struct origin *noted,
                     uint64_t since) {
    check->origins[0] = *reader;
    check->origins[1] = noted ? *noted : (struct origin){0};
    check->seed =
        noted ? checksum_64(slice_of_text(noted->project), checksum_64(slice_of_text(noted->directory), 0))
              : 0;
    check->since = since;
    check->may_look = check->may_read = true;
    check->absent[0].text[0] = check->absent[1].text[0] = '\0';
}

/* A corpus that is not on this node costs a few calls, and not one for each file. */
static bool is_there(struct path *absent, const struct path *path, struct stat *found) {
    if (absent->text[0] && slice_starts_with(slice_of_text(path->text), slice_of_text(absent->text)))
        return false;
    if (stat(path->text, found) == 0)
        return true;
    struct path folder = *path;
    for (char *end; errno == ENOENT && (end = strrchr(folder.text, '/')) && end > folder.text;) {
        *end = '\0';
        if (stat(folder.text, found) == 0 || errno != ENOENT)
            break;
        *absent = path_format("%s/", folder.text);
    }
    return false;
}

/* NULL if it is gone, and `path` is then the last place to look. */
static const struct origin *find(struct file_check *check, struct slice name, struct path *path,
                                 struct stat *found) {
    size_t count = check->origins[1].directory && !(name.size && name.data[0] == '/') ? 2 : 1;
    path->text[0] = '\0';
    for (size_t i = 0; i < count; i++)
        if (input_locate(&check->origins[i], name, path) == ST_OK && is_there(&check->absent[i], path, found))
            return &check->origins[i];
    return NULL;
}

/* A link may have been turned to an older file. */
static uint64_t last_change(const char *path, const struct stat *found) {
    struct stat link;
    return larger(micros_of(found->st_ctim), lstat(path, &link) == 0 ? micros_of(link.st_ctim) : 0);
}

/* Only a file that the code has asked about counts by its absence. Its folder tells when it went. */
static enum file_state judge_absent(const struct file_check *check, const struct trace_entry *input,
                                    const struct path *path, uint64_t *until) {
    struct stat folder;
    uint64_t now = 0;
    const struct origin *origin = &check->origins[check->origins[1].directory != NULL];
    if (input->kind != TRACE_ASKED || input_digest(origin, TRACE_ASKED, input->name, &now) != ST_OK ||
        now == input->digest)
        return FILE_GONE;
    /* The reader may merely be somewhere else than the code that asked. */
    if (!check->origins[1].directory && input->name.size && input->name.data[0] != '/' &&
        stat(path_parent(path->text).text, &folder) != 0)
        return FILE_GONE;
    *until = stat(path_parent(path->text).text, &folder) == 0 ? micros_of(folder.st_ctim) : 0;
    return *until >= check->since ? FILE_SAME : FILE_CHANGED;
}

static enum file_state judge(struct file_check *check, const struct trace_entry *input, uint64_t time,
                             struct path *path, uint64_t *until) {
    struct stat found;
    const struct origin *origin = find(check, input->name, path, &found);
    if (!origin)
        return judge_absent(check, input, path, until);
    if (time == time_digest(&found))
        return FILE_SAME;
    uint64_t changed = last_change(path->text, &found);
    if (changed >= check->since) {
        *until = changed;
        return FILE_SAME;
    }
    if (!check->may_read)
        return FILE_UNKNOWN;
    uint64_t now;
    status_t status = input_digest(origin, input->kind, input->name, &now);
    if (status != ST_OK)
        return status == ST_MISS ? FILE_GONE : FILE_UNKNOWN;
    if (now == input->digest)
        return FILE_SAME;
    /* It may have been written to while it was read. */
    *until = stat(path->text, &found) == 0 ? micros_of(found.st_ctim) : 0;
    return *until >= check->since ? FILE_SAME : FILE_CHANGED;
}

enum file_state file_check_run(struct file_check *check, const struct trace_entry *input, uint64_t time,
                               struct path *path) {
    uint64_t name = checksum_64(input->name, check->seed ^ input->digest ^ input->kind);
    if (job_has_seen(name, check->since))
        return FILE_SAME;
    if (job_has_seen(~name, check->since))
        return FILE_GONE;
    if (!check->may_look)
        return FILE_UNKNOWN;
    struct path own;
    uint64_t until =
        larger(clock_ns(CLOCK_REALTIME_COARSE) / 1000, check->since == UINT64_MAX ? 0 : check->since);
    enum file_state state = judge(check, input, time, path ? path : &own, &until);
    if (state == FILE_SAME || state == FILE_GONE)
        job_remember(state == FILE_SAME ? name : ~name, until);
    return state;
}

bool builds_file_differs(const struct origin *reader, const struct origin *noted,
                         const struct trace_entry *file) {
    struct file_check check;
    file_check_init(&check, reader, noted, UINT64_MAX);
    return file_check_run(&check, &(struct trace_entry){TRACE_FILE, file->name, file->digest}, 0, NULL) ==
           FILE_CHANGED;
}
