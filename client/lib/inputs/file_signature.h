/* What stands for a file's contents, so that they need not be read again.
 *
 * Usually that is the device, inode, size and times, because the kernel stamps each change. In an image or an
 * archive the times are whatever its builder chose, and two that are mounted in turn can agree in all of
 * these. There the signature also names the mount. */
#pragma once

#include <sys/types.h>

#include "bytes.h"
#include "phonocache.h"

struct file_signature {
    mode_t mode;
    dev_t device;
    uint64_t inode, size;
    pc_source digest;
    bool binding; /* false if another file could have the same digest, so that only reading it will do */
    bool settled; /* false if the file is so new that one more write might leave its times as they are */
};

/* Both give false with errno set. On an ordinary filesystem the first costs one system call, as it remembers
 * each mount's type. Before Linux 6.8 that may be an earlier mount's, so only the second says what may be
 * stored. */
bool file_signature_of_path(const char *path, struct file_signature *signature);
bool file_signature_of_open(int fd, struct file_signature *signature);
