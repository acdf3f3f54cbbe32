#include "durable.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "log.h"
#include "text.h"

int durable_open_folder(int folder, const char *name) {
    return openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

status_t durable_sync(int folder, const char *name) {
    SCOPED_FD fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0 ? ST_OK : fail_errno("cannot sync %s", QUOTE_TEXT(name));
}

status_t durable_rename(int folder, const char *from, const char *to) {
    if (renameat(folder, from, folder, to) != 0)
        return fail_errno("cannot rename %s", QUOTE_TEXT(from));
    return fsync(folder) == 0 ? ST_OK : fail_errno("cannot sync the directory of %s", QUOTE_TEXT(to));
}

status_t durable_replace(int folder, const char *name, struct slice contents) {
    struct path temporary = path_format("%s.new", name);
    /* A leftover may be linked into someone's backup. */
    unlinkat(folder, temporary.text, 0);
    int fd = openat(folder, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("cannot create %s", QUOTE_TEXT(temporary.text));
    status_t status = file_write_all(fd, contents) && fsync(fd) == 0
                          ? ST_OK
                          : fail_errno("cannot write %s", QUOTE_TEXT(name));
    close(fd);
    if (status == ST_OK)
        return durable_rename(folder, temporary.text, name);
    unlinkat(folder, temporary.text, 0);
    return status;
}

status_t durable_list(int folder, DIR **listing) {
    return (*listing = directory_open_stream(folder, ".")) ? ST_OK : fail_errno("cannot list a directory");
}

static status_t empty_folder(int parent, const char *name) {
    SCOPED_FD folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    SCOPED_DIR *listing = NULL;
    if (folder < 0)
        return ST_OK;
    TRY(durable_list(folder, &listing));
    for (const char *inner; (inner = directory_next_name(listing));)
        durable_remove_tree(folder, inner);
    return ST_OK;
}

void durable_remove_tree(int folder, const char *name) {
    struct stat entry;
    if (fstatat(folder, name, &entry, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    if (S_ISDIR(entry.st_mode) && empty_folder(folder, name) != ST_OK)
        log_line(LOG_WARNING, "%s", failure_text());
    /* A second link is someone's backup, which has to keep its contents. */
    if (S_ISREG(entry.st_mode) && entry.st_nlink == 1)
        descriptor_close(&(int){openat(folder, name, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC)});
    if (unlinkat(folder, name, S_ISDIR(entry.st_mode) ? AT_REMOVEDIR : 0) != 0 && errno != ENOENT)
        log_line(LOG_WARNING, "cannot remove %s: %m", QUOTE_TEXT(name));
}
