#include "stamp.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checksum.h"
#include "files.h"

#define STAMP_FILE "%s/stamp"

struct stamp_file {
    struct stamp stamp;
    uint64_t checksum;
};

void stamp_measure(struct stamp *stamp, int data_fd, size_t page_size) {
    struct stat file;
    stamp->file_size = fstat(data_fd, &file) == 0 ? (uint64_t)file.st_size : 0;
    stamp->page_size = page_size;
    for (size_t page = 0; page < 2; page++)
        file_read_at(data_fd, stamp->meta[page], sizeof stamp->meta[page], page * page_size);
}

static size_t words_changed(const struct stamp *known, const struct stamp *found, size_t page) {
    size_t count = 0;
    for (size_t i = 0; i < META_WORDS; i++)
        count += known->meta[page][i] != found->meta[page][i];
    return count;
}

bool stamp_contradicts(const struct stamp *known, const struct stamp *found) {
    if (found->transaction == known->transaction)
        return words_changed(known, found, known->transaction % 2) != 0;
    /* A commit changes its page's roots along with its id. An id alone is the older page passing for the
     * newer. */
    return found->transaction < known->transaction || words_changed(known, found, 0) == 1 ||
           words_changed(known, found, 1) == 1;
}

bool stamp_mend(const struct stamp *known, const char *data_file) {
    enum { MAGIC_WORD = 2 };
    int fd = open(data_file, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stamp found = {0};
    stamp_measure(&found, fd, known->page_size);
    size_t page = words_changed(known, &found, 0) ? 0 : 1;
    /* A whole page from another commit differs in more, and the pages that it names may be that commit's too.
     */
    bool broken = words_changed(known, &found, page) == 1 ||
                  found.meta[page][MAGIC_WORD] != known->meta[page][MAGIC_WORD];
    bool mended =
        broken && words_changed(known, &found, !page) == 0 &&
        pwrite(fd, known->meta[page], sizeof known->meta[page], (off_t)(page * known->page_size)) > 0;
    close(fd);
    return mended;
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
