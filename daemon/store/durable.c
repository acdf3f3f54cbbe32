#include "durable.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "log.h"
#include "text.h"

status_t durable_sync(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    status_t status = fd >= 0 && fsync(fd) == 0 ? ST_OK : fail_errno("cannot sync %s", QUOTE_TEXT(path));
    if (fd >= 0)
        close(fd);
    return status;
}

status_t durable_rename(const char *from, const char *to) {
    if (rename(from, to) != 0)
        return fail_errno("cannot rename %s", QUOTE_TEXT(from));
    struct path parent = path_parent(to);
    return durable_sync(parent.text);
}

status_t durable_replace(const char *path, struct slice contents) {
    struct path temporary = path_format("%s.new", path);
    int fd = open(temporary.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return fail_errno("cannot create %s", QUOTE_TEXT(temporary.text));
    status_t status = file_write_all(fd, contents) && fsync(fd) == 0
                          ? ST_OK
                          : fail_errno("cannot write %s", QUOTE_TEXT(path));
    close(fd);
    if (status == ST_OK)
        return durable_rename(temporary.text, path);
    unlink(temporary.text);
    return status;
}

static int remove_entry(const char *path, const struct stat *entry, int type, struct FTW *walk) {
    (void)walk;
    /* A second link is someone's backup, which has to keep its contents. */
    bool emptied = type != FTW_F || !S_ISREG(entry->st_mode) || entry->st_nlink > 1 || truncate(path, 0) == 0;
    if (remove(path) != 0 || !emptied)
        log_line(LOG_WARNING, "cannot remove %s: %m", QUOTE_TEXT(path));
    return 0;
}

void durable_remove_tree(const char *path) {
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
