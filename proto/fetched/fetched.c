#include "fetched.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "clock.h"
#include "files.h"

/* In the order in which they are evicted. */
enum rank { RANK_PART, RANK_IDLE, RANK_FOOTER, RANK_SHARD, RANK_INDEX };

struct file {
    char path[112];
    enum rank rank;
    int64_t order;
    uint64_t size;
};

static void scan_variant(struct fetched *fetched, const char *variant, uint64_t idle_seconds) {
    SCOPED_DIR *objects = directory_open_stream(fetched->root, PATH("%s/" FETCHED_OBJECTS, variant));
    int64_t idle_before = (int64_t)(clock_wall_micros() / 1000000) - (int64_t)idle_seconds;
    struct stat found;
    int fd = objects ? dirfd(objects) : -1;
    for (const char *name; fd >= 0 && (name = directory_next_name(objects));) {
        if (fstatat(fd, name, &found, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(found.st_mode))
            continue;
        struct file file = {.size = (uint64_t)found.st_size};
        snprintf(file.path, sizeof file.path, "%s/" FETCHED_OBJECTS "/%s", variant, name);
        file.rank = path_has_suffix(file.path, FETCHED_PART)     ? RANK_PART
                    : found.st_atime < idle_before               ? RANK_IDLE
                    : path_has_suffix(file.path, FETCHED_SHARD)  ? RANK_SHARD
                    : path_has_suffix(file.path, FETCHED_FOOTER) ? RANK_FOOTER
                                                                 : RANK_INDEX;
        file.order = file.rank == RANK_SHARD ? -(found.st_mtime * 1000000 + found.st_mtim.tv_nsec / 1000)
                                             : found.st_atime;
        buffer_append(&fetched->files, &file, sizeof file);
        fetched->bytes += file.size;
        fetched->footer_bytes += file.rank == RANK_FOOTER ? file.size : 0;
    }
}

struct fetched fetched_scan(int folder, const char *path, uint64_t idle_seconds) {
    struct fetched fetched = {.root = openat(folder, path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    SCOPED_DIR *variants = fetched.root < 0 ? NULL : directory_open_stream(fetched.root, ".");
    for (const char *name; (name = directory_next_name(variants));)
        if (name[0] != '.')
            scan_variant(&fetched, name, idle_seconds);
    return fetched;
}

static int compare_files(const void *first, const void *second) {
    const struct file *a = first;
    const struct file *b = second;
    return a->rank != b->rank ? (int)a->rank - (int)b->rank : (a->order > b->order) - (a->order < b->order);
}

/* An index may be mapped, so only a shard can be emptied under those who have it open. */
static bool remove_file(int root, const struct file *file, bool even_if_held) {
    int fd = openat(root, file->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return false;
    bool is_free = flock(fd, LOCK_EX | LOCK_NB) == 0;
    bool removed =
        (is_free || (even_if_held && file->rank != RANK_PART)) && unlinkat(root, file->path, 0) == 0;
    if (removed && !is_free && path_has_suffix(file->path, FETCHED_SHARD))
        removed = ftruncate(fd, 0) == 0;
    flock(fd, LOCK_UN);
    close(fd);
    return removed;
}

/* Gives what is still to be freed. */
static uint64_t evict_ranks(struct fetched *fetched, uint64_t bytes, enum rank first, enum rank last,
                            bool even_if_held) {
    struct file *files = (struct file *)fetched->files.data;
    for (size_t i = 0; bytes && i < fetched->files.size / sizeof *files && files[i].rank <= last; i++) {
        if (files[i].rank < first || !files[i].size || !remove_file(fetched->root, &files[i], even_if_held))
            continue;
        bytes -= smaller(bytes, files[i].size);
        fetched->bytes -= files[i].size;
        files[i].size = 0;
    }
    return bytes;
}

bool fetched_evict(struct fetched *fetched, uint64_t bytes, enum eviction reach) {
    if (!bytes || !fetched->files.size || (bytes > fetched->bytes && reach != EVICT_ANY))
        return !bytes;
    qsort(fetched->files.data, fetched->files.size / sizeof(struct file), sizeof(struct file), compare_files);
    bytes = evict_ranks(fetched, bytes, RANK_PART, RANK_IDLE, false);
    if (reach != EVICT_FOR_INDEX && bytes <= fetched->footer_bytes)
        bytes = evict_ranks(fetched, bytes, RANK_FOOTER, RANK_FOOTER, false);
    if (reach != EVICT_IDLE) {
        bytes = evict_ranks(fetched, bytes, RANK_SHARD, RANK_SHARD, false);
        bytes = evict_ranks(fetched, bytes, RANK_FOOTER, RANK_FOOTER, false);
    }
    return (reach == EVICT_ANY ? evict_ranks(fetched, bytes, RANK_PART, RANK_INDEX, true) : bytes) == 0;
}

void fetched_fini(struct fetched *fetched) {
    descriptor_close(&fetched->root);
    buffer_fini(&fetched->files);
}
