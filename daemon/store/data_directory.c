#include "data_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "checksum.h"
#include "clock.h"
#include "durable.h"
#include "filesystem.h"
#include "guard.h"
#include "log.h"
#include "record.h"
#include "socket_path.h"
#include "text.h"

static status_t taken(const struct data_directory *directory) {
    return fail(ST_BUSY, DIRECTORY_TAKEN " %s; use that one, or end it with `phonocache --dir DIR stop`",
                QUOTE_TEXT(directory->path.text));
}

/* Unlike the lock file, a directory cannot be removed from under its lock. Not every filesystem locks one. */
static status_t lock_folder(const struct data_directory *directory, int folder) {
    return flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? taken(directory) : ST_OK;
}

/* A flock() on the root would clash with users' own `flock DIR COMMAND`. So each daemon has a read lock on
 * it, the only other kind that a directory takes, and looks first whether another has one. */
static status_t check_root_is_free(const struct data_directory *directory) {
    struct flock other = {.l_type = F_WRLCK};
    return fcntl(directory->root, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK ? taken(directory)
                                                                                       : ST_OK;
}

/* A client holds the lock for a moment to see whether it is free. */
static bool try_lock(int fd) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    clock_sleep_ms(2);
    return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

/* Release 0.1.0 knows this lock alone. */
static status_t lock_file(struct data_directory *directory) {
    const char *path = directory->path.text;
    directory->lock = open(DIRECTORY_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (directory->lock < 0)
        return fail_errno("cannot use the directory %s", QUOTE_TEXT(path));
    if (try_lock(directory->lock))
        return ST_OK;
    if (errno != EWOULDBLOCK)
        return fail_errno("cannot lock %s", QUOTE_TEXT(path));
    /* After `cp -al` the file is the original's too, and it is that directory's daemon which holds it. */
    struct stat lock;
    if (fstat(directory->lock, &lock) != 0 || lock.st_nlink < 2 || unlink(DIRECTORY_LOCK_FILE) != 0)
        return taken(directory);
    close(directory->lock);
    return lock_file(directory);
}

/* LMDB 1.0 cannot read the files of 0.9, and that must not pass for damage. */
static struct formatted format_line(unsigned format) {
    return text_format("phonocache format %u, lmdb %d.%d\n", format, MDB_VERSION_MAJOR, MDB_VERSION_MINOR);
}

/* The line stands twice, so that a flipped digit cannot pass for another format. */
static struct formatted format_text(unsigned format) {
    return text_format("%s%s", format_line(format).text, format_line(format).text);
}

static status_t write_format(const struct data_directory *directory, unsigned format) {
    return durable_replace(directory->root, DIRECTORY_FORMAT_FILE, slice_of_text(format_text(format).text));
}

static bool names_format(struct slice found, unsigned format) {
    struct formatted line = format_line(format);
    return slice_starts_with(slice_of_text(line.text), found) ||
           (found.size && memmem(found.data, found.size, line.text, strlen(line.text)));
}

static status_t check_format(struct data_directory *directory) {
    SCOPED_BUFFER found = {0};
    if (access(DIRECTORY_FORMAT_FILE, F_OK) == 0)
        TRY(file_read(DIRECTORY_FORMAT_FILE, 4096, &found));
    /* After a crash it may be all zeros. */
    struct slice start = slice_of_text(buffer_text(&found));
    unsigned format = FORMAT_PLAIN;
    while (format <= FORMAT_TRACED && !names_format(start, format) &&
           !names_format(buffer_slice(&found), format))
        format++;
    start.size = strcspn(buffer_text(&found), "\n");
    struct formatted newest = format_line(FORMAT_TRACED);
    if (format > FORMAT_TRACED)
        return fail(ST_UNSUPPORTED,
                    "%s holds %s, and this version reads up to %s; use the version that wrote it, or "
                    "another directory",
                    QUOTE_TEXT(directory->path.text), QUOTE(start),
                    QUOTE(slice_of(newest.text, strlen(newest.text) - 1)));
    directory->format = format;
    return slice_is(buffer_slice(&found), format_text(format).text) ? ST_OK : write_format(directory, format);
}

status_t data_directory_admit(struct data_directory *directory, unsigned format) {
    if (format <= directory->format)
        return ST_OK;
    TRY(write_format(directory, format));
    directory->format = format;
    log_line(LOG_INFO, "the directory is now of format %u, so releases before 0.%u.0 will refuse it", format,
             format);
    return ST_OK;
}

/* Root could use it, but would leave files there that the owner's daemon cannot read. */
static status_t check_owner(const struct data_directory *directory) {
    struct stat found;
    if (stat(DIRECTORY_DATA, &found) == 0 && found.st_uid != geteuid())
        return fail(ST_DENIED,
                    "the cache in %s belongs to uid %u; run this as that user, connect to their daemon's "
                    "socket, or take it over with `chown -R`",
                    QUOTE_TEXT(directory->path.text), found.st_uid);
    return ST_OK;
}

static status_t open_variants(struct data_directory *directory) {
    TRY(check_format(directory));
    if ((mkdir(DIRECTORY_DATA, 0700) != 0 && errno != EEXIST) ||
        (directory->variants = durable_open_folder(directory->root, DIRECTORY_DATA)) < 0)
        return fail_errno("cannot open %s", QUOTE_TEXT(data_directory_describe(directory, "").text));
    TRY(lock_folder(directory, directory->variants));
    return durable_sync(directory->root, ".");
}

static status_t prepare(struct data_directory *directory, const char *given) {
    TRY(path_absolute(given, &directory->path));
    const char *path = directory->path.text;
    const struct shared_filesystem *shared = filesystem_if_shared(path);
    if (shared && !shared->suits_one_daemon)
        return fail(ST_UNSUPPORTED,
                    "%s is on %s, where LMDB is not safe; choose a directory on a local disk, such as one "
                    "under /var/tmp",
                    QUOTE_TEXT(path), shared->name);
    TRY(directory_create(path, 0700));
    if ((directory->root = durable_open_folder(AT_FDCWD, path)) < 0 || fchdir(directory->root) != 0)
        return fail_errno("cannot use the directory %s", QUOTE_TEXT(path));
    TRY(check_owner(directory));
    TRY(check_root_is_free(directory));
    TRY(lock_file(directory));
    fcntl(directory->root, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    TRY(blame_file(path, claim_make(&directory->claim, directory->root, shared != NULL)));
    return open_variants(directory);
}

status_t data_directory_init(struct data_directory *directory, const char *path) {
    guard_init();
    *directory = (struct data_directory){.root = -1, .variants = -1, .lock = -1};
    status_t status = prepare(directory, path);
    if (status != ST_OK)
        data_directory_fini(directory);
    return status;
}

/* Of the sizes and ctimes of a file, or of a folder and all that is in it. */
static uint64_t digest_tree(int parent, const char *name) {
    struct stat found;
    if (fstatat(parent, name, &found, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    uint64_t digest = checksum_64(slice_of(&found.st_ctim, sizeof found.st_ctim), (uint64_t)found.st_size);
    SCOPED_DIR *listing = S_ISDIR(found.st_mode) ? directory_open_stream(parent, name) : NULL;
    int folder = listing ? dirfd(listing) : -1;
    for (const char *inner; folder >= 0 && (inner = directory_next_name(listing));)
        digest += digest_tree(folder, inner);
    return digest;
}

void data_directory_await_quiet(const struct data_directory *directory) {
    enum { QUIET_MS = 1000 };
    uint64_t before;
    uint64_t after = digest_tree(directory->root, DIRECTORY_DATA);
    do {
        clock_sleep_ms(QUIET_MS);
        claim_renew(&directory->claim);
        before = after;
        after = digest_tree(directory->root, DIRECTORY_DATA);
    } while (after != before);
}

status_t data_directory_reopen(struct data_directory *directory) {
    if (access(DIRECTORY_FORMAT_FILE, F_OK) != 0 || !claim_holds(&directory->claim))
        return fail(ST_UNAVAILABLE, "the directory was removed, or another daemon has taken it over");
    descriptor_close(&directory->variants);
    descriptor_close(&directory->lock);
    directory->displaced = false;
    TRY(check_owner(directory));
    TRY(lock_file(directory));
    return open_variants(directory);
}

void data_directory_fini(struct data_directory *directory) {
    claim_withdraw(&directory->claim);
    descriptor_close(&directory->variants);
    descriptor_close(&directory->root);
    descriptor_close(&directory->lock);
}

struct path data_directory_path(const struct data_directory *directory) {
    struct path now;
    bool moved = !file_is_at(directory->root, AT_FDCWD, directory->path.text);
    return moved && getcwd(now.text, sizeof now.text) ? now : directory->path;
}

struct path data_directory_resolve(const struct data_directory *directory, const char *path) {
    return *path == '/' || !*path ? path_format("%s", path)
                                  : path_format("%s/%s", data_directory_path(directory).text, path);
}

struct path data_directory_describe(const struct data_directory *directory, const char *name) {
    return path_format("%s/" DIRECTORY_DATA "%s%s", data_directory_path(directory).text, *name ? "/" : "",
                       name);
}

status_t data_directory_displace(struct data_directory *directory, const char *part) {
    failure_set("%s was removed or replaced under the daemon", QUOTE_TEXT(part));
    if (!atomic_exchange(&directory->displaced, true))
        log_line(LOG_WARNING, "%s", failure_text());
    return ST_UNAVAILABLE;
}

static status_t displace_own(struct data_directory *directory, const char *name) {
    return data_directory_displace(directory, data_directory_resolve(directory, name).text);
}

status_t data_directory_check(struct data_directory *directory) {
    if (directory->displaced)
        return fail(ST_UNAVAILABLE, "part of its directory was removed or replaced");
    if (!file_is_at(directory->variants, directory->root, DIRECTORY_DATA))
        return displace_own(directory, DIRECTORY_DATA);
    if (!file_is_at(directory->lock, directory->root, DIRECTORY_LOCK_FILE))
        return displace_own(directory, DIRECTORY_LOCK_FILE);
    return claim_holds(&directory->claim) ? ST_OK : displace_own(directory, directory->claim.name);
}

struct disk_space data_directory_space(const struct data_directory *directory) {
    struct statvfs disk;
    if (fstatvfs(directory->variants, &disk) != 0 || disk.f_blocks == 0)
        return (struct disk_space){0, INT64_MAX};
    return (struct disk_space){disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize};
}
