/* A new or empty folder, with a .npy file for each record. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "canonical.h"
#include "file_names.h"
#include "formats.h"
#include "npy.h"
#include "output.h"
#include "text.h"

struct writing {
    int directory;
    struct buffer name, header, keys;
};

static status_t write_file(const struct writing *writing, const char *name, struct slice head,
                           struct slice tail) {
    /* Exclusive, as two keys are one name on a filesystem that ignores case. */
    int fd = openat(writing->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool written = fd >= 0 && file_write_all(fd, head) && file_write_all(fd, tail);
    return fd >= 0 && close(fd) == 0 && written ? ST_OK : fail_errno("cannot write %s", QUOTE_TEXT(name));
}

static status_t write_record(void *context, struct slice key, const pc_array *array) {
    struct writing *writing = context;
    TRY(output_check_signals());
    writing->name.size = writing->header.size = 0;
    bool plain = file_name_for_key(&writing->name, key);
    buffer_append_text(&writing->name, ".npy");
    if (!plain) {
        buffer_append_text(&writing->keys, writing->keys.size ? ",\n" : "{\n");
        canonical_append_string(&writing->keys, buffer_slice(&writing->name));
        buffer_append_text(&writing->keys, ": ");
        canonical_append_string(&writing->keys, key);
    }
    TRY(buffer_status(&writing->name));
    TRY(buffer_status(&writing->keys));
    TRY(npy_append_header(&writing->header, array));
    return write_file(writing, buffer_text(&writing->name), buffer_slice(&writing->header),
                      array_bytes(array));
}

static status_t fill(struct writing *writing, struct arrays *arrays, const char *path) {
    if (writing->directory < 0 || fchmod(writing->directory, output_mode(0777)) != 0)
        return fail_errno("cannot write %s", QUOTE_TEXT(path));
    TRY(arrays->each(arrays, write_record, writing));
    if (writing->keys.size)
        TRY(write_file(writing, KEYS_FILE, buffer_slice(&writing->keys), slice_of_text("\n}\n")));
    return syncfs(writing->directory) == 0 ? ST_OK : fail_errno("cannot sync %s", QUOTE_TEXT(path));
}

static bool is_member(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static bool is_absent_or_empty(const char *path) {
    DIR *listing = opendir(path);
    if (!listing)
        return errno == ENOENT;
    const struct dirent *entry;
    while ((entry = readdir(listing)) && !is_member(entry))
        ;
    closedir(listing);
    return !entry;
}

static void remove_folder(const char *path) {
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlink(PATH("%s/%s", path, entry->d_name));
    if (listing)
        closedir(listing);
    rmdir(path);
}

/* Moves the directory's files into its parent, and removes it. False with errno set. */
static bool move_to_parent(const char *path) {
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    bool moved = true;
    for (const struct dirent *entry; moved && (entry = readdir(listing));)
        moved = !is_member(entry) ||
                rename(PATH("%s/%s", path, entry->d_name), PATH("%s/../%s", path, entry->d_name)) == 0;
    closedir(listing);
    return moved && rmdir(path) == 0;
}

/* A folder that exists is filled and not replaced: it may be a mount point, or a shell's working directory.
 */
static status_t write_whole(struct arrays *arrays, const char *target, const char *path) {
    bool exists = access(target, F_OK) == 0;
    struct path temporary = output_template(exists ? PATH("%s/.", target) : target);
    if (!mkdtemp(temporary.text))
        return fail_errno("cannot write %s", QUOTE_TEXT(path));
    struct writing writing = {.directory = open(temporary.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    status_t status = fill(&writing, arrays, path);
    if (status == ST_OK && !(exists ? move_to_parent(temporary.text) : rename(temporary.text, target) == 0))
        status = fail_errno("cannot write %s", QUOTE_TEXT(path));
    if (status != ST_OK)
        remove_folder(temporary.text);
    if (writing.directory >= 0)
        close(writing.directory);
    buffer_fini(&writing.name);
    buffer_fini(&writing.header);
    buffer_fini(&writing.keys);
    return status;
}

status_t folder_write(struct arrays *arrays, const char *path) {
    struct path target;
    if (!realpath(path, target.text))
        TRY(path_absolute(path, &target));
    if (!is_absent_or_empty(target.text))
        return fail(ST_IO, "%s exists and is no empty folder; choose a new name, or remove it",
                    QUOTE_TEXT(path));
    output_hold_signals(true);
    status_t status = write_whole(arrays, target.text, path);
    output_hold_signals(false);
    return status;
}
