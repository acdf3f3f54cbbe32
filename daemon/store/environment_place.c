/* Whether an environment's files are still where the daemon left them, and as it left them. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "durable.h"
#include "environment_private.h"

static status_t displace(struct environment *environment) {
    struct path file = data_directory_describe(environment->home, PATH("%s/" DATA_FILE, environment->name));
    return data_directory_displace(environment->home, file.text);
}

static bool is_watched(const struct environment *environment) {
    return environment->last.page_size && !environment->damaged;
}

static status_t explain_absence(struct environment *environment) {
    return (errno == ENOENT || errno == ENOTDIR) && is_watched(environment)
               ? displace(environment)
               : environment_result(environment, errno, "open");
}

/* An inode tells nothing once its file is closed, nor when `cp` writes over it. The meta pages do. */
static bool is_ours(const struct environment *environment, int folder, int fd) {
    int open_fd = -1;
    if (environment->lmdb)
        mdb_env_get_fd(environment->lmdb, &open_fd);
    struct stamp found = {0};
    stamp_measure(&found, fd, environment->last.page_size);
    return memcmp(found.meta, environment->last.meta, sizeof found.meta) == 0 &&
           (open_fd < 0 || file_is_at(open_fd, folder, DATA_FILE));
}

static status_t check_file(struct environment *environment, int folder, bool *is_linked) {
    int fd = openat(folder, DATA_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return explain_absence(environment);
    struct stat file;
    if (is_linked)
        *is_linked = fstat(fd, &file) == 0 && file.st_nlink > 1;
    bool foreign = is_watched(environment) && !is_ours(environment, folder, fd);
    close(fd);
    return foreign ? displace(environment) : ST_OK;
}

status_t environment_open_folder(struct environment *environment, int *folder, bool *is_linked) {
    TRY(data_directory_check(environment->home));
    if ((*folder = durable_open_folder(environment->home->variants, environment->name)) < 0)
        return explain_absence(environment);
    status_t status = check_file(environment, *folder, is_linked);
    if (status != ST_OK)
        close(*folder);
    return status;
}

status_t environment_check(struct environment *environment) {
    pthread_rwlock_rdlock(&environment->lock);
    int folder = -1;
    status_t status = environment->ended || !is_watched(environment)
                          ? ST_OK
                          : environment_open_folder(environment, &folder, NULL);
    pthread_rwlock_unlock(&environment->lock);
    if (status == ST_OK && folder >= 0)
        close(folder);
    return status;
}

void environment_note_write(struct environment *environment, int folder) {
    struct stat file;
    if (fstatat(folder, DATA_FILE, &file, 0) == 0)
        environment->left_at = file.st_ctim;
}

status_t environment_check_untouched(struct environment *environment) {
    pthread_rwlock_rdlock(&environment->lock);
    struct timespec left_at = environment->left_at;
    pthread_rwlock_unlock(&environment->lock);
    struct stat file;
    bool touched =
        left_at.tv_sec &&
        fstatat(environment->home->variants, PATH("%s/" DATA_FILE, environment->name), &file, 0) == 0 &&
        (file.st_ctim.tv_sec != left_at.tv_sec || file.st_ctim.tv_nsec != left_at.tv_nsec);
    return touched ? displace(environment) : ST_OK;
}

bool environment_read_stamp(const struct environment *environment, struct stamp *stamp) {
    int folder = durable_open_folder(environment->home->variants, environment->name);
    bool stamped = folder >= 0 && stamp_read(folder, stamp);
    if (folder >= 0)
        close(folder);
    return stamped;
}
