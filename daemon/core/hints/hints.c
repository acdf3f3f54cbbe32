#include "hints.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bounds.h"
#include "files.h"

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

_Static_assert(offsetof(pthread_mutex_t, __data.__lock) == 0 && sizeof(pthread_mutex_t) <= 64,
               "clients read the mutex's futex word as hint_table.owner");

enum { MIN_SLOTS = 4096, RETRACTION_BUCKETS = 1024 };

/* Copies are memory that the kernel cannot give back. */
#define MAX_COPIED_GENERATION (64 * MIB)
#define MAX_ROOM_FOR_ALL_COPIES (256 * MIB)

static size_t room_for_all_copies;

struct hints {
    int data_fd;
    int table_fd;
    struct hint_table *table;
    size_t copies_used; /* A retracted copy stays, so that no reader sees another take its place. */
    bool copies_full;
    bool crowded; /* a key has found no slot */
    /* The last transaction that changed any key of each bucket. */
    uint64_t retracted[RETRACTION_BUCKETS];
};

static pthread_mutex_t *owner_mutex(struct hint_table *table) {
    return (pthread_mutex_t *)table->mutex;
}

static void take_ownership(struct hint_table *table) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(owner_mutex(table), &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(owner_mutex(table));
}

static void drop_table(struct hints *hints) {
    if (!hints->table)
        return;
    size_t size = hint_table_size(hints->table->slot_count, hints->table->copies_size);
    room_for_all_copies -= hints->table->copies_size;
    pthread_mutex_unlock(owner_mutex(hints->table));
    pthread_mutex_destroy(owner_mutex(hints->table));
    munmap(hints->table, size);
    close(hints->table_fd);
}

bool hints_suit_copies(const struct totals *totals) {
    return totals->bytes <= MAX_COPIED_GENERATION && totals->bytes <= totals->records * HINT_MAX_COPY;
}

bool hints_have_copies(const struct hints *hints) {
    return hints->table->copies_size != 0;
}

bool hints_outgrown(const struct hints *hints, const struct totals *totals) {
    uint64_t slots = hints->table->slot_count;
    /* A new table is half full, so it helps only a crowded one that is fuller. */
    return totals->records > (hints->crowded ? slots / 2 : slots * 2 / 3) || hints->copies_full;
}

static size_t room_for_copies(const struct hints *hints, const struct totals *totals) {
    size_t wanted = hints_suit_copies(totals) ? totals->bytes + totals->bytes / 2 + 256 * KIB : 0;
    size_t others = room_for_all_copies - (hints->table ? hints->table->copies_size : 0);
    return others + wanted <= MAX_ROOM_FOR_ALL_COPIES ? wanted : 0;
}

/* Emulators lack robust mutexes, and glibc does not say so. A table would then outlive a killed daemon. */
static bool has_robust_mutexes(void) {
    void *list = NULL;
    size_t size;
    return syscall(SYS_get_robust_list, 0, &list, &size) == 0 && list;
}

/* No reader may write to the table, or shrink it under another. Before Linux 5.1 no seal forbids writes and
 * spares the daemon's own mapping, so there readers get a read-only descriptor, as for the data file. */
static bool protect_table(int *fd) {
    int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    if (fcntl(*fd, F_ADD_SEALS, seals | F_SEAL_FUTURE_WRITE) == 0)
        return true;
    if (errno != EINVAL || fcntl(*fd, F_ADD_SEALS, seals) != 0 || fchmod(*fd, 0400) != 0)
        return false;
    int read_only = open(path_format("/proc/self/fd/%d", *fd).text, O_RDONLY | O_CLOEXEC);
    if (read_only < 0)
        return false;
    close(*fd);
    *fd = read_only;
    return true;
}

status_t hints_resize(struct hints *hints, const struct totals *totals) {
    if (!has_robust_mutexes())
        return fail(ST_UNSUPPORTED, "this system has no robust mutexes");
    uint64_t slot_count = smaller(larger(2 * totals->records, MIN_SLOTS), UINT32_MAX);
    size_t copies_size = room_for_copies(hints, totals);
    size_t size = hint_table_size(slot_count, copies_size);
    int fd = memfd_create("phonocache-hints", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct hint_table *table = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0)
        table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (table == MAP_FAILED || !protect_table(&fd)) {
        status_t status = fail_errno("cannot make a sealed hint table");
        if (table != MAP_FAILED)
            munmap(table, size);
        descriptor_close(&fd);
        return status;
    }
    table->version = HINT_LAYOUT_VERSION;
    table->slot_count = slot_count;
    table->copies_size = copies_size;
    room_for_all_copies += copies_size;
    take_ownership(table);
    drop_table(hints);
    hints->table = table;
    hints->table_fd = fd;
    hints->copies_used = 0;
    hints->copies_full = hints->crowded = false;
    for (size_t i = 0; i < RETRACTION_BUCKETS; i++)
        hints->retracted[i] = totals->transaction;
    return ST_OK;
}

status_t hints_new(const struct totals *totals, int data_fd, struct hints **hints) {
    struct hints *made = calloc(1, sizeof *made);
    if (!made) {
        close(data_fd);
        return fail_memory();
    }
    made->data_fd = data_fd;
    status_t status = hints_resize(made, totals);
    if (status == ST_OK)
        *hints = made;
    else
        hints_free(made);
    return status;
}

void hints_free(struct hints *hints) {
    if (!hints)
        return;
    drop_table(hints);
    close(hints->data_fd);
    free(hints);
}

void hints_descriptors(const struct hints *hints, int fds[2]) {
    fds[0] = hints->data_fd;
    fds[1] = hints->table_fd;
}

uint64_t hints_slot_count(const struct hints *hints) {
    return hints->table->slot_count;
}

/* The slot that a search for the key would stop at, or else the first free one on its way. */
static struct hint_slot *slot_for(struct hint_table *table, uint64_t key_hash) {
    struct hint_slot *slot = &table->slots[hint_home(table, key_hash)];
    struct hint_slot *vacant = NULL;
    for (size_t probe = 0; probe < HINT_MAX_PROBES; probe++, slot++) {
        if (slot->tag == hint_tag(key_hash))
            return slot;
        if (!vacant && slot->checksum == 0)
            vacant = slot;
        if (slot->tag == 0)
            break;
    }
    return vacant;
}

void hints_prefetch(const struct hints *hints, uint64_t key_hash) {
    __builtin_prefetch(&hints->table->slots[hint_home(hints->table, key_hash)]);
}

struct slice hints_find_copy(const struct hints *hints, uint64_t key_hash) {
    struct hint hint;
    return hint_find(hints->table, key_hash, &hint) ? hint_copy(hints->table, &hint) : NO_SLICE;
}

static void keep_copy(struct hints *hints, struct slice record, struct hint *hint) {
    if (hints->copies_used + record.size > hints->table->copies_size) {
        hints->copies_full = hints_have_copies(hints);
        return;
    }
    size_t offset = hint_table_size(hints->table->slot_count, hints->copies_used);
    slice_copy((uint8_t *)hints->table + offset, record);
    hints->copies_used += record.size;
    hint->offset = offset | HINT_IN_TABLE;
}

void hints_publish(struct hints *hints, uint64_t key_hash, struct hint hint, struct slice record,
                   uint64_t transaction) {
    if (transaction < hints->retracted[key_hash % RETRACTION_BUCKETS])
        return;
    struct hint_slot *slot = slot_for(hints->table, key_hash);
    hints->crowded |= !slot;
    if (!slot || (slot->checksum == hint.checksum && slot->offset & HINT_IN_TABLE))
        return;
    if (record.size)
        keep_copy(hints, record, &hint);
    /* Rewriting an equal slot would only take its cache line from the readers. */
    if (slot->checksum == hint.checksum && slot->offset == hint.offset)
        return;
    atomic_store_explicit(&slot->tag, hint_tag(key_hash), memory_order_release);
    atomic_store_explicit(&slot->size, hint.size, memory_order_release);
    atomic_store_explicit(&slot->offset, hint.offset, memory_order_release);
    atomic_store_explicit(&slot->checksum, hint.checksum, memory_order_release);
}

void hints_retract(struct hints *hints, uint64_t key_hash, uint64_t transaction) {
    uint64_t *retracted = &hints->retracted[key_hash % RETRACTION_BUCKETS];
    *retracted = larger(*retracted, transaction);
    struct hint_slot *slot = &hints->table->slots[hint_home(hints->table, key_hash)];
    for (size_t probe = 0; probe < HINT_MAX_PROBES && slot->tag; probe++, slot++)
        if (slot->tag == hint_tag(key_hash))
            atomic_store(&slot->checksum, 0);
}
