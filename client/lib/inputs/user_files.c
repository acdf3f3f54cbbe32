#include "user_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bytes.h"
#include "process.h"

struct kept_file {
    int fd;
    pid_t process; /* A child shares the descriptor's position, so it opens its own. */
    dev_t device;
    ino_t inode;
};

static struct buffer kept; /* under the process lock */
static atomic_bool has_kept;

static void keep(const struct kept_file *file) {
    process_lock();
    buffer_append(&kept, file, sizeof *file);
    process_unlock();
    has_kept = true;
}

static int take_kept(const struct stat *wanted) {
    pid_t process = process_id();
    int fd = -1;
    process_lock();
    struct kept_file *each = (struct kept_file *)kept.data;
    for (size_t i = 0; i < kept.size / sizeof *each && fd < 0; i++)
        if (each[i].process == process && each[i].device == wanted->st_dev &&
            each[i].inode == wanted->st_ino) {
            fd = each[i].fd;
            kept.size -= sizeof *each;
            each[i] = each[kept.size / sizeof *each];
        }
    process_unlock();
    return fd;
}

int user_file_open(const char *path) {
    struct stat wanted;
    int fd = has_kept && stat(path, &wanted) == 0 ? take_kept(&wanted) : -1;
    if (fd < 0)
        return open(path, O_RDONLY | O_CLOEXEC);
    lseek(fd, 0, SEEK_SET);
    return fd;
}

/* This kind of query sees the process's own locks. It names only one, so another's lock may hide those. */
static bool is_locked(int fd) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void close_unlocked(void) {
    process_lock();
    SCOPED_BUFFER earlier = kept;
    kept = (struct buffer){0};
    process_unlock();
    const struct kept_file *each = (const struct kept_file *)earlier.data;
    for (size_t i = 0; i < earlier.size / sizeof *each; i++)
        if (is_locked(each[i].fd))
            keep(&each[i]);
        else
            close(each[i].fd);
}

void user_file_close(int fd) {
    int cause = errno;
    struct stat file;
    if (fd >= 0 && is_locked(fd) && fstat(fd, &file) == 0) {
        close_unlocked();
        keep(&(struct kept_file){fd, process_id(), file.st_dev, file.st_ino});
    } else if (fd >= 0) {
        close(fd);
    }
    errno = cause;
}
