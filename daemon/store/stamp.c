#include "stamp.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checksum.h"
#include "files.h"

#define STAMP_FILE "%s/stamp"

/* A meta page has its fields within this. */
enum { META_SIZE = 256 };

struct stamp_file {
    struct stamp stamp;
    uint64_t checksum;
};

void stamp_measure(struct stamp *stamp, int data_fd, size_t page_size) {
    struct stat file;
    uint8_t meta[META_SIZE];
    stamp->file_size = fstat(data_fd, &file) == 0 ? (uint64_t)file.st_size : 0;
    bool readable = file_read_at(data_fd, meta, sizeof meta, stamp->transaction % 2 * page_size);
    stamp->meta_checksum = readable ? checksum_64(slice_of(meta, sizeof meta), 0) : 0;
}

void stamp_write(const char *directory, const struct stamp *stamp) {
    int fd = open(PATH(STAMP_FILE, directory), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    struct stamp_file contents = {*stamp, checksum_64(slice_of(stamp, sizeof *stamp), 0)};
    file_write_all(fd, slice_of(&contents, sizeof contents));
    close(fd);
}

bool stamp_read(const char *directory, struct stamp *stamp) {
    int fd = open(PATH(STAMP_FILE, directory), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stamp_file contents;
    bool intact = file_read_at(fd, &contents, sizeof contents, 0) &&
                  contents.checksum == checksum_64(slice_of(&contents.stamp, sizeof *stamp), 0);
    close(fd);
    if (intact)
        *stamp = contents.stamp;
    return intact;
}
