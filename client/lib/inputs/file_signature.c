#include "file_signature.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "clock.h"
#include "files.h"
#include "process.h"

/* Older headers lack STATX_MNT_ID_UNIQUE and stx_mnt_id. A kernel before 6.8 gives an id that it uses again,
 * and one before 5.8 gives 0. */
enum { UNIQUE_MOUNT_ID = 0x4000, MOUNT_ID_OFFSET = 0x90 };
enum { WANTED = STATX_BASIC_STATS | STATX_BTIME | UNIQUE_MOUNT_ID };

enum kind {
    KIND_ORDINARY,
    KIND_IMAGE,   /* its times prove nothing */
    KIND_FUSE,    /* the same, for all we know */
    KIND_DISK,    /* ordinary, unless mkfs put the file there */
    KIND_OVERLAY, /* as the layer that holds the file */
};

static enum kind kind_of(const struct statfs *filesystem) {
    switch ((uint32_t)filesystem->f_type) {
    case 0x73717368: /* SquashFS */
    case 0xe0f5e1e2: /* EROFS */
    case 0x9660:     /* ISO 9660 */
    case 0x15013346: /* UDF */
    case 0x28cd3d45: /* cramfs */
    case 0x7275:     /* romfs */
    case 0x4d44:     /* FAT */
    case 0x2011bab0: /* exFAT */
        return KIND_IMAGE;
    case 0x65735546:
        return KIND_FUSE;
    case 0xef53:     /* ext2 to ext4 */
    case 0x58465342: /* XFS */
    case 0x9123683e: /* Btrfs */
        return KIND_DISK;
    case 0x794c7630:
        return KIND_OVERLAY;
    default:
        return KIND_ORDINARY;
    }
}

static dev_t device_of(const struct statx *file) {
    return makedev(file->stx_dev_major, file->stx_dev_minor);
}

static uint64_t mount_id_of(const struct statx *file) {
    return load_le((const uint8_t *)file + MOUNT_ID_OFFSET, sizeof(uint64_t));
}

/* Under the process lock. */
static struct known_mount {
    dev_t device;
    uint64_t id;
    enum kind kind;
} known_mounts[64];
static size_t mounts_seen;

static struct known_mount *find_mount(const struct statx *file) {
    for (size_t i = 0; i < smaller(mounts_seen, COUNT_OF(known_mounts)); i++)
        if (known_mounts[i].device == device_of(file) && known_mounts[i].id == mount_id_of(file))
            return &known_mounts[i];
    return NULL;
}

static bool recall_kind(const struct statx *file, enum kind *kind) {
    process_lock();
    const struct known_mount *known = find_mount(file);
    if (known)
        *kind = known->kind;
    process_unlock();
    return known != NULL;
}

static enum kind learn_kind(const struct statx *file, const struct statfs *filesystem) {
    enum kind kind = kind_of(filesystem);
    process_lock();
    struct known_mount *known = find_mount(file);
    if (!known)
        known = &known_mounts[mounts_seen++ % COUNT_OF(known_mounts)];
    *known = (struct known_mount){device_of(file), mount_id_of(file), kind};
    process_unlock();
    return kind;
}

/* Image formats keep no time of birth, and mkfs writes whole seconds. */
static bool times_are_proof(const struct statx *file, enum kind kind) {
    bool has_birth = file->stx_mask & STATX_BTIME;
    bool stamped_by_kernel = has_birth && (file->stx_btime.tv_nsec || file->stx_ctime.tv_nsec);
    if (kind == KIND_DISK && !has_birth)
        return file->stx_dev_major != LOOP_MAJOR;
    return kind == KIND_ORDINARY || ((kind == KIND_DISK || kind == KIND_OVERLAY) && stamped_by_kernel);
}

static bool read_start(const char *path, void *to, size_t size) {
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && file_read_at(fd, to, size, 0);
}

/* The entry in /sys that is made for this mount and goes with it. A loop device has one only if it detaches
 * itself, as those of `mount -o loop` do; another's file may be rewritten between two mounts. */
static bool find_sysfs_entry(const struct statx *file, enum kind kind, struct stat *entry) {
    unsigned major = file->stx_dev_major;
    unsigned minor = file->stx_dev_minor;
    if (kind == KIND_FUSE)
        return stat(PATH("/sys/class/bdi/%u:%u%s", major, minor, major ? "-fuseblk" : ""), entry) == 0;
    if (major != LOOP_MAJOR)
        return false;
    struct path autoclear = path_format("/sys/dev/block/%u:%u/loop/autoclear", major, minor);
    char flag;
    return read_start(autoclear.text, &flag, 1) && flag == '1' && stat(autoclear.text, entry) == 0;
}

struct mount_name {
    char boot[40];
    uint64_t id, entry_inode;
    struct timespec entry_time;
};

/* /sys comes first: each container has its own id for one mount of the host, and they would keep replacing
 * each other's digests. */
static bool name_mount(const struct statx *file, enum kind kind, struct mount_name *name) {
    enum { UUID_LENGTH = 36 };
    bool recent_kernel = file->stx_mask & UNIQUE_MOUNT_ID;
    struct stat entry;
    if (find_sysfs_entry(file, kind, &entry)) {
        name->entry_inode = entry.st_ino;
        /* Old kernels may use an inode number of /sys again. */
        if (!recent_kernel)
            name->entry_time = entry.st_ctim;
    } else if (recent_kernel) {
        name->id = mount_id_of(file);
    } else {
        return false;
    }
    return read_start("/proc/sys/kernel/random/boot_id", name->boot, UUID_LENGTH);
}

/* Timestamps move in ticks, so a second write within the tick of the first leaves the signature as it is. */
static bool has_settled(const struct statx *file) {
    int64_t tick_ns = file->stx_ctime.tv_nsec ? 20000000 : 2000000000;
    return (double)clock_ns(CLOCK_REALTIME) -
               ((double)file->stx_ctime.tv_sec * 1e9 + file->stx_ctime.tv_nsec) >
           (double)tick_ns;
}

/* The change time is in it because tools such as `cp -p` and rsync set the modification time back. Stored
 * digests depend on the layout of `fields`. */
static struct file_signature sign(const struct statx *file, enum kind kind) {
    struct {
        int64_t fields[7];
        struct mount_name mount;
    } facts = {.fields = {(int64_t)device_of(file), (int64_t)file->stx_ino, (int64_t)file->stx_size,
                          file->stx_mtime.tv_sec, file->stx_mtime.tv_nsec, file->stx_ctime.tv_sec,
                          file->stx_ctime.tv_nsec}};
    bool plain = times_are_proof(file, kind);
    bool binding = plain || name_mount(file, kind, &facts.mount);
    return (struct file_signature){
        .mode = file->stx_mode,
        .device = device_of(file),
        .inode = file->stx_ino,
        .size = file->stx_size,
        .digest = pc_source_of((pc_bytes){&facts, plain ? sizeof facts.fields : sizeof facts}),
        .binding = binding,
        .settled = has_settled(file),
    };
}

bool file_signature_of_path(const char *path, struct file_signature *signature) {
    struct statx file;
    if (statx(AT_FDCWD, path, AT_NO_AUTOMOUNT, WANTED, &file) != 0)
        return false;
    enum kind kind;
    if (recall_kind(&file, &kind)) {
        *signature = sign(&file, kind);
        return true;
    }
    /* By a second look-up the path could lead to another mount. */
    SCOPED_FD fd = open(path, O_PATH | O_CLOEXEC);
    return fd >= 0 && file_signature_of_open(fd, signature);
}

bool file_signature_of_open(int fd, struct file_signature *signature) {
    struct statx file;
    if (statx(fd, "", AT_EMPTY_PATH, WANTED, &file) != 0)
        return false;
    enum kind kind = KIND_IMAGE;
    struct statfs filesystem;
    /* statfs() is slow on a network, so it is spared where the id cannot be another mount's by now. */
    bool known = file.stx_mask & UNIQUE_MOUNT_ID && recall_kind(&file, &kind);
    if (!known && fstatfs(fd, &filesystem) == 0)
        kind = learn_kind(&file, &filesystem);
    *signature = sign(&file, kind);
    return true;
}
