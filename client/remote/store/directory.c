/* A store in a directory, which may be on NFS or Lustre. A file is written under "incoming", synced, and then
 * given its name. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "bounds.h"
#include "files.h"
#include "object.h"
#include "store_type.h"
#include "text.h"

/* The path is given from the remote's directory on, since the whole message starts with that. */
static status_t fail_at(const struct store *store, const char *verb, const char *path) {
    bool is_read_only = errno == EROFS;
    status_t status = fail_errno("cannot %s %s in it", verb, QUOTE_TEXT(path + strlen(store->url) + 1));
    return is_read_only ? ST_DENIED : status;
}

/* The directory itself is made by the first write. Without its parent it is mistyped, or not mounted. */
static status_t check_mounted(const struct store *store) {
    struct path parent = path_parent(store->url);
    return access(parent.text, F_OK) == 0
               ? ST_OK
               : fail(ST_UNAVAILABLE, "there is no directory %s", QUOTE_TEXT(parent.text));
}

static status_t copy(const struct store *store, int from, off_t offset, uint64_t size, int to,
                     const char *path) {
    for (ssize_t moved = 1; size && moved; size -= (uint64_t)moved) {
        if ((moved = TEMP_FAILURE_RETRY(sendfile(to, from, &offset, smaller(size, 8 * MIB)))) < 0)
            return fail_at(store, "copy", path);
        TRY(patience_check(&store->patience));
    }
    return ST_OK;
}

static status_t get(const struct store *store, const char *name, uint64_t offset, uint64_t size, int fd) {
    struct path path = path_format("%s/%s", store->url, name);
    SCOPED_FD from = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    /* NFS remembers that a file was absent, until its folder is opened. */
    int folder = from < 0 && errno == ENOENT ? open(path_parent(path.text).text, O_RDONLY | O_CLOEXEC) : -1;
    if (folder >= 0 && close(folder) == 0)
        from = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (from < 0 && errno != ENOENT)
        return fail_at(store, "read", path.text);
    if (from < 0) {
        TRY(check_mounted(store));
        return fail(ST_MISS, "its object %s is missing", name);
    }
    return copy(store, from, (off_t)offset, size ? size : GIB, fd, path.text);
}

static status_t make_parent(const struct store *store, const char *path) {
    struct path parent = path_parent(path);
    return directory_create(parent.text, 0777) == ST_OK ? ST_OK
                                                        : fail_at(store, "create the folder of", path);
}

static status_t write_file(const struct store *store, const char *path, int fd) {
    int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (to < 0)
        return fail_at(store, "create", path);
    status_t status = copy(store, fd, 0, UINT64_MAX, to, path);
    if (status == ST_OK && fsync(to) != 0)
        status = fail_at(store, "write", path);
    return close(to) != 0 && status == ST_OK ? fail_at(store, "write", path) : status;
}

static status_t sync_parent(const struct store *store, const char *path) {
    SCOPED_FD fd = open(path_parent(path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && (fsync(fd) == 0 || errno == EINVAL) ? ST_OK
                                                          : fail_at(store, "sync the folder of", path);
}

static status_t place(const struct store *store, const char *name, int fd,
                      int (*give_name)(const char *, const char *)) {
    struct path path = path_format("%s/%s", store->url, name);
    struct path incoming = path_format("%s/" FOLDER_INCOMING "/%016" PRIx64, store->url, object_new_tag());
    TRY(check_mounted(store));
    TRY(make_parent(store, incoming.text));
    TRY(make_parent(store, path.text));
    status_t status = write_file(store, incoming.text, fd);
    if (status == ST_OK && give_name(incoming.text, path.text) != 0)
        status = errno == EEXIST ? fail(ST_BUSY, "its object %s exists", name)
                                 : fail_at(store, "create", path.text);
    unlink(incoming.text);
    return status == ST_OK ? sync_parent(store, path.text) : status;
}

static status_t put(const struct store *store, const char *name, int fd) {
    return place(store, name, fd, rename);
}

static status_t create(const struct store *store, const char *name, int fd) {
    return place(store, name, fd, link);
}

static status_t list(const struct store *store, const char *folder, const char *prefix, bool only_first,
                     struct buffer *listing) {
    struct path path = path_format("%s/%s", store->url, folder);
    DIR *opened = opendir(path.text);
    if (!opened)
        return errno == ENOENT ? check_mounted(store) : fail_at(store, "list", path.text);
    status_t status = ST_OK;
    int fd = dirfd(opened);
    for (const struct dirent *entry; fd >= 0 && status == ST_OK &&
                                     (errno = 0, !only_first || !listing->size) &&
                                     (entry = readdir(opened));) {
        struct stat found = {0};
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        if (only_first || fstatat(fd, entry->d_name, &found, 0) == 0)
            store_add_listed(listing, entry->d_name, (uint64_t)found.st_size, (uint64_t)found.st_mtime);
        else if (errno != ENOENT)
            status = fail_at(store, "list", path.text);
    }
    if (status == ST_OK && errno)
        status = fail_at(store, "list", path.text);
    closedir(opened);
    return status;
}

static status_t delete(const struct store *store, const char *name) {
    struct path path = path_format("%s/%s", store->url, name);
    return unlink(path.text) == 0 || errno == ENOENT ? ST_OK : fail_at(store, "delete", path.text);
}

const struct store_type store_directory = {get, put, create, list, delete};
