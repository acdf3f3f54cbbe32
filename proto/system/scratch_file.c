#include "scratch_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "files.h"

status_t scratch_file_new(FILE **file) {
    /* /tmp is often memory, so /var/tmp comes first. */
    const char *const directories[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    int fd = -1;
    for (size_t i = 0; i < COUNT_OF(directories) && fd < 0; i++) {
        struct path name = path_format("%s/phonocache-XXXXXX", directories[i] ? directories[i] : "");
        if (directories[i] && (fd = mkostemp(name.text, O_CLOEXEC)) >= 0)
            unlink(name.text);
    }
    *file = fd < 0 ? NULL : fdopen(fd, "w+");
    return *file ? ST_OK : fail_errno("cannot make a temporary file; set TMPDIR to a writable directory");
}
