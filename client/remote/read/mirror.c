#include "mirror.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "clock.h"
#include "file_lock.h"
#include "text.h"

enum { TOUCH_SECONDS = 60 };

/* What is to be copied. */
struct copy {
    const struct remote *remote;
    struct object object;
    uint64_t offset, size;
    const char *kind;
    enum eviction reach;
};

static struct path path_of(const struct remote *remote, struct object object, const char *kind) {
    return path_format("%s/" FETCHED_OBJECTS "/%016" PRIx64 "%s", remote->folder, object.tag, kind);
}

int mirror_open(const struct remote *remote, struct object object, const char *kind) {
    int fd = open(path_of(remote, object, kind).text, O_RDONLY | O_CLOEXEC);
    struct stat found;
    if (fd >= 0 && fstat(fd, &found) == 0 && found.st_atime + TOUCH_SECONDS < time(NULL))
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return fd;
}

bool mirror_is_coming(const struct remote *remote, struct object shard) {
    return access(path_of(remote, shard, FETCHED_SHARD FETCHED_PART).text, F_OK) == 0;
}

void mirror_drop(const struct remote *remote, struct object object, const char *kind) {
    unlink(path_of(remote, object, kind).text);
}

/* Indexes are small and many, so the room is measured only for some. The last 64th of max-size is for the
 * others. */
static _Atomic uint64_t unweighed_bytes, weigh_after;

/* What the room's lock file holds. A scan stays good for 20 times as long as it took, so that scans take a
 * small share of the time, however many files there are. */
struct tally {
    uint64_t bytes; /* at most */
    uint64_t scanned_micros, good_micros;
    bool has_nothing_idle;
};

struct shortage {
    uint64_t for_disk, for_size;
};

static struct shortage find_shortage(const struct copy *copy, const struct room *room, uint64_t fetched) {
    struct statvfs disk;
    uint64_t free_bytes =
        statvfs(copy->remote->store.home, &disk) == 0 ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
    uint64_t wanted = room->used + fetched + copy->size + room->max_size / 64;
    return (struct shortage){room->min_free + copy->size - smaller(room->min_free + copy->size, free_bytes),
                             room->max_size ? wanted - smaller(wanted, room->max_size) : 0};
}

/* It frees a 64th more than is needed, which the next shards can have without a scan. */
static bool scan_and_evict(const struct copy *copy, const struct room *room, struct tally *tally) {
    uint64_t began = clock_wall_micros();
    struct fetched fetched = fetched_scan(AT_FDCWD, copy->remote->store.home, room->idle_seconds);
    struct shortage shortage = find_shortage(copy, room, fetched.bytes);
    uint64_t bytes = larger(shortage.for_disk, shortage.for_size);
    bool fits = fetched_evict(&fetched, bytes, copy->reach);
    if (fits && bytes && fetched.bytes / 64 > copy->size)
        fetched_evict(&fetched, fetched.bytes / 64, copy->reach);
    uint64_t now = clock_wall_micros();
    *tally = (struct tally){fetched.bytes, now, 20 * (now - began), !fits};
    fetched_fini(&fetched);
    return fits;
}

static status_t make_room(const struct copy *copy, const struct room *room, int lock) {
    struct tally tally = {0};
    bool is_good = file_read_at(lock, &tally, sizeof tally, 0) &&
                   clock_wall_micros() - tally.scanned_micros < tally.good_micros;
    struct shortage shortage = find_shortage(copy, room, tally.bytes);
    bool fits = !shortage.for_disk && (!room->max_size || (is_good && !shortage.for_size));
    if (!fits && !(is_good && tally.has_nothing_idle && copy->reach == EVICT_IDLE))
        fits = scan_and_evict(copy, room, &tally);
    tally.bytes += unweighed_bytes + (fits ? copy->size : 0);
    if (pwrite(lock, &tally, sizeof tally, 0) != sizeof tally)
        TRY(ftruncate(lock, 0) == 0 ? ST_OK : fail_errno("cannot count the room that is left"));
    return fits ? ST_OK
                : fail(ST_FULL,
                       "there is no room for more of it under the cache's %s; see `phonocache config`",
                       shortage.for_disk ? "min-free" : "max-size");
}

static status_t reserve(const struct copy *copy, int fd) {
    const struct remote *remote = copy->remote;
    SCOPED_FILE_LOCK lock = -1;
    if (strcmp(copy->kind, FETCHED_SHARD) == 0 ||
        atomic_fetch_add(&unweighed_bytes, copy->size) + copy->size > weigh_after) {
        struct room room;
        TRY(remote->measure(remote->context, &room));
        TRY(lock_take(PATH("%s/room.lock", remote->store.home), LOCK_EX, &remote->store.patience, true,
                      &lock));
        status_t status = make_room(copy, &room, lock);
        unweighed_bytes = 0;
        weigh_after = status != ST_OK ? 0 : room.max_size ? room.max_size / 1024 : 256 * KIB;
        TRY(status);
    }
    errno = posix_fallocate(fd, 0, (off_t)copy->size);
    return errno ? fail_errno("cannot write to %s", QUOTE_TEXT(remote->folder)) : ST_OK;
}

/* The store leaves the file's position behind what it has written. */
static status_t download(const struct copy *copy, int fd) {
    const struct store *store = &copy->remote->store;
    struct object_name name = remote_object_name(copy->remote, copy->object);
    status_t status = store_get(store, name.text, copy->offset, copy->size, fd);
    if (status == ST_OK && (uint64_t)lseek(fd, 0, SEEK_CUR) != copy->size)
        return fail(ST_CORRUPT, "its object %s is cut short", name.text);
    return status == ST_MISS ? ST_CORRUPT : status;
}

static status_t download_and_rename(const struct copy *copy, int fd, const char *part, const char *path) {
    TRY(reserve(copy, fd));
    TRY(download(copy, fd));
    /* Someone may have cleared the folder meanwhile, which the open file has outlasted. */
    return rename(part, path) == 0 || errno == ENOENT ? ST_OK
                                                      : fail_errno("cannot create %s", QUOTE_TEXT(path));
}

static status_t open_or_fetch(const struct copy *copy, int *fd) {
    const struct remote *remote = copy->remote;
    if ((*fd = mirror_open(remote, copy->object, copy->kind)) >= 0)
        return ST_OK;
    struct path path = path_of(remote, copy->object, copy->kind);
    struct path part = path_format("%s" FETCHED_PART, path.text);
    int lock;
    TRY(lock_take(part.text, LOCK_EX, &remote->store.patience, true, &lock));
    *fd = mirror_open(remote, copy->object, copy->kind);
    status_t status = *fd < 0 ? download_and_rename(copy, lock, part.text, path.text) : ST_OK;
    if (status == ST_OK && *fd < 0) {
        flock(*fd = lock, LOCK_SH);
        return ST_OK;
    }
    unlink(part.text);
    lock_release(lock);
    return status;
}

status_t mirror_fetch(const struct remote *remote, struct object shard, enum eviction reach, int *fd) {
    return open_or_fetch(&(struct copy){remote, shard, 0, shard.size, FETCHED_SHARD, reach}, fd);
}

status_t mirror_read_range(const struct remote *remote, struct object shard, uint64_t offset, uint64_t size,
                           struct buffer *out) {
    status_t status = store_read(&remote->store, remote_object_name(remote, shard).text, offset, size, out);
    return status == ST_MISS ? ST_CORRUPT : status;
}

static status_t map_checked(const struct copy *copy, int fd, struct slice *bytes) {
    struct stat found;
    if (fstat(fd, &found) == 0 && (uint64_t)found.st_size == copy->size) {
        void *mapped = mmap(NULL, copy->size, PROT_READ, MAP_SHARED, fd, 0);
        if (mapped == MAP_FAILED)
            return fail_errno("cannot map an index");
        *bytes = slice_of(mapped, copy->size);
        if (checksum_64(*bytes, copy->remote->identity.seed) == copy->object.checksum)
            return ST_OK;
        mirror_unmap(*bytes);
        *bytes = NO_SLICE;
    }
    return fail(ST_CORRUPT, "its object %s fails its checksum",
                remote_object_name(copy->remote, copy->object).text);
}

static status_t map_once(const struct copy *copy, struct slice *bytes) {
    /* It is unlocked before it is closed, as the mapping would keep the lock. */
    SCOPED_FILE_LOCK fd = -1;
    status_t status = open_or_fetch(copy, &fd);
    if (status == ST_FULL || status == ST_BUSY) {
        TRY(store_scratch(NO_SLICE, &fd));
        status = download(copy, fd);
    }
    if (status == ST_OK)
        status = map_checked(copy, fd, bytes);
    if (status == ST_CORRUPT)
        mirror_drop(copy->remote, copy->object, copy->kind);
    return status;
}

status_t mirror_map(const struct remote *remote, struct object object, uint64_t offset, struct slice *bytes) {
    *bytes = NO_SLICE;
    if (object.size <= offset || object.size > UINT32_MAX)
        return object.size == offset ? ST_OK : fail(ST_CORRUPT, "an index has an impossible size");
    struct copy copy = {
        remote,         object, offset, object.size - offset, offset ? FETCHED_FOOTER : FETCHED_INDEX,
        EVICT_FOR_INDEX};
    /* Copies are not synced, so it may be this node's that is damaged. */
    status_t status = map_once(&copy, bytes);
    return status == ST_CORRUPT ? map_once(&copy, bytes) : status;
}

void mirror_unmap(struct slice bytes) {
    if (bytes.size)
        munmap((void *)bytes.data, bytes.size);
}

void mirror_drop_shards(const struct remote *remote, bool (*is_needless)(void *context, uint64_t tag),
                        void *context) {
    DIR *objects = opendir(PATH("%s/" FETCHED_OBJECTS, remote->folder));
    for (const struct dirent *entry; objects && (entry = readdir(objects));) {
        if ((!path_has_suffix(entry->d_name, FETCHED_SHARD) &&
             !path_has_suffix(entry->d_name, FETCHED_FOOTER)) ||
            !is_needless(context, strtoull(entry->d_name, NULL, 16)))
            continue;
        struct path path = path_format("%s/" FETCHED_OBJECTS "/%s", remote->folder, entry->d_name);
        int fd = open(path.text, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlink(path.text);
        lock_release(fd);
    }
    if (objects)
        closedir(objects);
}

static uint64_t visit(const char *folder, bool removes) {
    DIR *objects = opendir(PATH("%s/" FETCHED_OBJECTS, folder));
    if (!objects)
        return 0;
    uint64_t bytes = 0;
    struct stat found;
    int fd = dirfd(objects);
    for (const struct dirent *entry; fd >= 0 && (entry = readdir(objects));)
        if (fstatat(fd, entry->d_name, &found, 0) == 0 && S_ISREG(found.st_mode) &&
            !path_has_suffix(entry->d_name, FETCHED_PART) &&
            (!removes || unlinkat(fd, entry->d_name, 0) == 0))
            bytes += (uint64_t)found.st_size;
    closedir(objects);
    return bytes;
}

uint64_t mirror_size(const char *folder) {
    return visit(folder, false);
}

uint64_t mirror_clear(const char *folder) {
    return visit(folder, true);
}
