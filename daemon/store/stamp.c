#include "stamp.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checksum.h"
#include "files.h"

#define STAMP_FILE "stamp"

/* In a stamp from release 0.1.0 the last two fields are missing or outdated, so they have their own checksum.
 */
struct stamp_file {
    uint8_t first[offsetof(struct stamp, compact_bytes)];
    uint64_t checksum;
    uint64_t compact_bytes;
    uint64_t seal; /* of that, with the checksum as the seed */
};

static uint64_t seal_of(const struct stamp_file *file) {
    return checksum_64(slice_of(&file->compact_bytes, sizeof file->compact_bytes), file->checksum);
}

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

bool stamp_matches(const struct stamp *known, int data_fd) {
    struct stamp found = {0};
    stamp_measure(&found, data_fd, known->page_size);
    return words_changed(known, &found, 0) == 0 && words_changed(known, &found, 1) == 0;
}

bool stamp_mend(const struct stamp *known, int data_fd) {
    enum { MAGIC_WORD = 2 };
    struct stamp found = {0};
    stamp_measure(&found, data_fd, known->page_size);
    size_t page = words_changed(known, &found, 0) ? 0 : 1;
    /* A whole page from another commit differs in more, and the pages that it names may be that commit's too.
     */
    bool broken = words_changed(known, &found, page) == 1 ||
                  found.meta[page][MAGIC_WORD] != known->meta[page][MAGIC_WORD];
    return broken && words_changed(known, &found, !page) == 0 &&
           pwrite(data_fd, known->meta[page], sizeof known->meta[page], (off_t)(page * known->page_size)) > 0;
}

void stamp_write(int folder, const struct stamp *stamp) {
    SCOPED_FD fd = openat(folder, STAMP_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    struct stamp_file file = {.compact_bytes = stamp->compact_bytes};
    memcpy(file.first, stamp, sizeof file.first);
    file.checksum = checksum_64(slice_of(file.first, sizeof file.first), 0);
    file.seal = seal_of(&file);
    file_write_all(fd, slice_of(&file, sizeof file));
}

bool stamp_read(int folder, struct stamp *stamp) {
    SCOPED_FD fd = openat(folder, STAMP_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stamp_file file = {0};
    if (read(fd, &file, sizeof file) <= 0 ||
        file.checksum != checksum_64(slice_of(file.first, sizeof file.first), 0))
        return false;
    memcpy(stamp, file.first, sizeof file.first);
    stamp->compact_bytes = file.seal == seal_of(&file) ? file.compact_bytes : 0;
    return true;
}
