#include "directory_id.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "checksum.h"
#include "socket_path.h"

uint64_t directory_id_from(uint64_t device, uint64_t inode) {
    return checksum_64(slice_of(&inode, sizeof inode), device) | 1;
}

uint64_t directory_id_of(const struct endpoint *endpoint) {
    struct stat data;
    return endpoint->data && stat(endpoint->data, &data) == 0 ? directory_id_from(data.st_dev, data.st_ino)
                                                              : 0;
}

static bool has_root_lock(const char *directory) {
    struct flock held = {.l_type = F_WRLCK};
    SCOPED_FD fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK;
}

bool directory_is_taken(const struct endpoint *endpoint) {
    if (!endpoint->directory)
        return false;
    if (has_root_lock(endpoint->directory))
        return true;
    /* Release 0.1.0 locks this file alone. */
    int fd = open(PATH("%s/" DIRECTORY_LOCK_FILE, endpoint->directory), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat lock;
    /* After `cp -al` the holder may be the other directory's daemon. */
    bool taken = fstat(fd, &lock) == 0 && lock.st_nlink == 1 && flock(fd, LOCK_SH | LOCK_NB) != 0 &&
                 errno == EWOULDBLOCK;
    /* Another thread may have forked, and the child's descriptor would keep the lock. */
    flock(fd, LOCK_UN);
    close(fd);
    return taken;
}

uint64_t directory_id_look(struct directory_id_watch *watch, const struct endpoint *endpoint) {
    if (!endpoint->directory)
        return 0;
    uint64_t now = clock_coarse_ms();
    uint64_t directory_id = directory_id_of(endpoint);
    if (directory_id)
        watch->directory_id = directory_id;
    watch->looked_ms = now;
    return watch->directory_id;
}
