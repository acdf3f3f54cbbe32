#include "reads.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "command_files.h"
#include "events.h"
#include "scoped_handles.h"
#include "text.h"

__asm__(".pushsection .rodata\n"
        "preload_start: .incbin \"" PRELOAD_LIBRARY "\"\n"
        "preload_end:\n"
        ".popsection");
extern const char preload_start[] __attribute__((visibility("hidden")));
extern const char preload_end[] __attribute__((visibility("hidden")));

#define BIT(event) (1 << ((event) - EVENT_READ))

static bool append_to_variable(const char *name, const char *word) {
    SCOPED_BUFFER text = {0};
    buffer_printf(&text, "%s%s%s", getenv(name) ? getenv(name) : "", getenv(name) ? ":" : "", word);
    return !text.failed && setenv(name, buffer_text(&text), 1) == 0;
}

/* The children reach both files through this process, since they may close what they inherit. */
status_t reads_begin(int *log) {
    int library = memfd_create("phonocache-preload", MFD_CLOEXEC);
    *log = memfd_create("phonocache-reads", MFD_CLOEXEC);
    ssize_t size = preload_end - preload_start;
    bool is_ready = library >= 0 && *log >= 0 && write(library, preload_start, (size_t)size) == size &&
                    append_to_variable("LD_PRELOAD", FORMAT("/proc/%d/fd/%d", getpid(), library)) &&
                    append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0") &&
                    setenv(EVENTS_VARIABLE, FORMAT("/proc/%d/fd/%d", getpid(), *log), 1) == 0;
    return is_ready ? ST_OK : fail_errno("cannot watch which files the command reads");
}

/* Drops empty parts and dots. A link stays in the path, so that it counts where it leads later. */
static struct path tidy(const char *path) {
    struct path out = {""};
    struct stat found;
    for (size_t size = 0, part; *(path += strspn(path, "/")); path += part) {
        part = strcspn(path, "/");
        if (slice_is(slice_of(path, part), "..") && lstat(out.text, &found) == 0 && S_ISDIR(found.st_mode) &&
            !path_has_suffix(out.text, "/.."))
            size = (size_t)(strrchr(out.text, '/') - out.text);
        else if (!slice_is(slice_of(path, part), ".") && size + part + 2 < sizeof out.text)
            size = (size_t)(stpncpy(stpcpy(out.text + size, "/"), path, part) - out.text);
        out.text[size] = '\0';
    }
    return out;
}

static void add_events(json_t *paths, const char *path, json_int_t events) {
    json_object_set_new_nocheck(paths, path,
                                json_integer(json_integer_value(json_object_get(paths, path)) | events));
}

static void add_label(json_t *set, const char *path, const char *ending, char kind) {
    struct path name = path_format("%s%s", command_files_relative(path), ending);
    SCOPED_BUFFER label = {0};
    if (utf8_valid(slice_of_text(name.text))) {
        buffer_append_text(&label, name.text);
    } else {
        buffer_append_text(&label, HEX_LABEL);
        buffer_append_hex(&label, slice_of_text(name.text));
    }
    json_object_set_new(set, buffer_text(&label), json_stringn(&kind, 1));
}

static bool is_library(const char *path) {
    return strstr(path, "/site-packages") || strstr(path, "/dist-packages") || strstr(path, "/lib/python") ||
           strstr(path, ".so.");
}

static void add_input(json_t *inputs, const char *path, json_int_t events) {
    const char *name = strrchr(path, '/') + 1;
    struct stat found;
    bool exists = stat(path, &found) == 0;
    bool is_in_project = command_files_relative(path) != path;
    bool was_found = events & ~BIT(EVENT_MISSING);
    if (events & BIT(EVENT_RUN) && strcmp(tidy(command_files_program(name).text).text, path) == 0)
        add_label(inputs, PATH(PROGRAM_LABEL "%s", name), "", READ_OPENED);
    if (command_files_is_system(path) || command_files_is_workplace(path) || strstr(path, "/__pycache__") ||
        strcmp(name, "pyvenv.cfg") == 0 || (was_found && !exists))
        return;
    if (is_library(path)) {
        if (exists && S_ISREG(found.st_mode))
            add_label(inputs, path, "", READ_LIBRARY);
    } else if (exists && S_ISDIR(found.st_mode)) {
        if (events & BIT(EVENT_LISTED) && !(events & BIT(EVENT_UPDATED)))
            add_label(inputs, path, "/", is_in_project ? READ_ASKED : READ_OPENED);
        else if (is_in_project && events & BIT(EVENT_ASKED))
            add_label(inputs, path, "", READ_ASKED);
    } else if (events & (BIT(EVENT_READ) | BIT(EVENT_UPDATED)) || !(events & BIT(EVENT_WRITTEN))) {
        add_label(inputs, path, "", is_in_project && events & BIT(EVENT_ASKED) ? READ_ASKED : READ_OPENED);
    }
}

/* A folder's listing is no input if the command writes there, or if Python lists it to find its modules. */
static json_t *gather(struct buffer *events) {
    json_auto_t *raw = json_object();
    const char *text = buffer_text(events);
    for (const char *at = text; at < text + events->size; at += strlen(at) + 1)
        if (at[0] >= EVENT_READ && at[0] <= EVENT_RUN)
            add_events(raw, at + 1, BIT(at[0]));
    json_t *paths = json_object();
    const char *given;
    json_t *seen;
    json_object_foreach (raw, given, seen) {
        struct path path = tidy(given);
        add_events(paths, path.text, json_integer_value(seen));
        if (json_integer_value(seen) & (BIT(EVENT_WRITTEN) | BIT(EVENT_UPDATED)) ||
            path_has_suffix(given, ".py"))
            add_events(paths, path_parent(path.text).text, BIT(EVENT_UPDATED));
    }
    return paths;
}

json_t *reads_take(int log) {
    SCOPED_BUFFER events = {0};
    bool is_read =
        file_read(PATH("/proc/self/fd/%d", log), SIZE_MAX / 2, &events) == ST_OK && ftruncate(log, 0) == 0;
    json_auto_t *paths = is_read ? gather(&events) : NULL;
    if (!paths)
        return NULL;
    json_t *inputs = json_object();
    json_t *written = json_object();
    const char *path;
    json_t *seen;
    json_object_foreach (paths, path, seen) {
        struct stat found;
        if (strchr(path, '/'))
            add_input(inputs, path, json_integer_value(seen));
        if (json_integer_value(seen) & (BIT(EVENT_WRITTEN) | BIT(EVENT_UPDATED)) && stat(path, &found) == 0 &&
            S_ISREG(found.st_mode))
            add_label(written, path, "", READ_OPENED);
    }
    return json_pack("{s:o, s:o}", "inputs", inputs, "written", written);
}
