#include "data_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "durable.h"
#include "guard.h"
#include "socket_path.h"
#include "text.h"

enum { DIRECTORY_FORMAT = 1 };

static status_t take_lock(struct data_directory *directory) {
    const char *root = directory->root.text;
    directory->lock = open(PATH("%s/phonocache.lock", root), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (directory->lock < 0)
        return fail_errno("cannot use the directory %s", QUOTE_TEXT(root));
    if (flock(directory->lock, LOCK_EX | LOCK_NB) == 0)
        return ST_OK;
    if (errno == EWOULDBLOCK)
        return fail(ST_BUSY, DIRECTORY_TAKEN " %s; use that one, or end it with `phonocache --dir DIR stop`",
                    QUOTE_TEXT(root));
    return fail_errno("cannot lock %s", QUOTE_TEXT(root));
}

static status_t check_format(const struct data_directory *directory) {
    /* LMDB 1.0 cannot read the files of 0.9, and that must not pass for damage. */
    char ours[64];
    snprintf(ours, sizeof ours, "phonocache format %d, lmdb %d.%d\n", DIRECTORY_FORMAT, MDB_VERSION_MAJOR,
             MDB_VERSION_MINOR);
    struct path path = path_format("%s/" DIRECTORY_FORMAT_FILE, directory->root.text);
    /* The line stands twice, so that a flipped digit cannot pass for another format. */
    struct path twice = path_format("%s%s", ours, ours);
    struct buffer found = {0};
    status_t status = access(path.text, F_OK) == 0 ? file_read(path.text, 4096, &found) : ST_OK;
    struct slice text = slice_of_text(buffer_text(&found));
    bool is_ours = slice_starts_with(slice_of_text(twice.text), text) ||
                   (found.size && memmem(found.data, found.size, ours, strlen(ours)));
    text.size = strcspn(buffer_text(&found), "\n");
    if (status == ST_OK && !is_ours)
        status = fail(
            ST_UNSUPPORTED,
            "%s holds %s, and this version reads %s; use the version that wrote it, or another directory",
            QUOTE_TEXT(directory->root.text), QUOTE(text), QUOTE(slice_of(ours, strlen(ours) - 1)));
    if (status == ST_OK && !slice_is(buffer_slice(&found), twice.text))
        status = durable_replace(path.text, slice_of_text(twice.text));
    buffer_fini(&found);
    return status;
}

/* Root could use it, but would leave files there that the owner's daemon cannot read. */
static status_t check_owner(const struct data_directory *directory) {
    struct stat found;
    if (stat(directory->variants.text, &found) == 0 && found.st_uid != geteuid())
        return fail(ST_DENIED,
                    "the cache in %s belongs to uid %u; run this as that user, connect to their daemon's "
                    "socket, or take it over with `chown -R`",
                    QUOTE_TEXT(directory->root.text), found.st_uid);
    return ST_OK;
}

static status_t prepare(struct data_directory *directory, const char *path) {
    TRY(path_absolute(path, &directory->root));
    const char *root = directory->root.text;
    const char *network = directory_network_kind(root);
    if (network)
        return fail(ST_UNSUPPORTED,
                    "%s is on %s, where LMDB is not safe; choose a directory on a local disk, such as one "
                    "under /var/tmp",
                    QUOTE_TEXT(root), network);
    TRY(directory_create(root, 0700));
    directory->variants = path_format("%s/phonocache.data", root);
    TRY(check_owner(directory));
    TRY(take_lock(directory));
    TRY(check_format(directory));
    TRY(directory_create(directory->variants.text, 0700));
    return durable_sync(root);
}

status_t data_directory_init(struct data_directory *directory, const char *path) {
    guard_init();
    directory->lock = -1;
    status_t status = prepare(directory, path);
    if (status != ST_OK)
        data_directory_fini(directory);
    return status;
}

void data_directory_fini(struct data_directory *directory) {
    if (directory->lock >= 0)
        close(directory->lock);
    directory->lock = -1;
}

bool data_directory_removed(const struct data_directory *directory) {
    struct stat lock;
    return fstat(directory->lock, &lock) == 0 && lock.st_nlink == 0;
}
