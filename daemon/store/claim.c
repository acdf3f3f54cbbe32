#include "claim.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "checksum.h"
#include "clock.h"
#include "durable.h"
#include "json_fields.h"
#include "json_reader.h"
#include "text.h"

#define PREFIX "phonocache.claim."
#define LOCAL_PREFIX PREFIX "local."

enum {
    VOID_AFTER_SECONDS = 30,
    WATCH_MS = 2500, /* for a claim that looks old, as it does if its maker's clock is wrong */
    MAX_CLAIM_SIZE = 4096,
};

/* Equal for two processes that see the same process ids; 0 if that cannot be told. */
static json_int_t machine_id(void) {
    char boot[256];
    struct stat pids;
    SCOPED_FD fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, boot, sizeof boot);
    bool known = size >= 0 && stat("/proc/self/ns/pid", &pids) == 0;
    return known ? (json_int_t)(checksum_64(slice_of(boot, (size_t)size), pids.st_ino) >> 1) : 0;
}

/* Its size never changes, so a renewal needs no room on the disk. */
static bool write_claim(const struct claim *claim, int flags) {
    static json_int_t machine;
    machine = machine ? machine : machine_id();
    struct utsname system = {0};
    uname(&system);
    system.nodename[strcspn(system.nodename, "\"\\")] = '\0';
    struct formatted text =
        text_format("{\"host\": \"%s\", \"pid\": %d, \"machine\": %lld, \"renewed\": %lld}\n",
                    system.nodename, (int)getpid(), machine, (long long)time(NULL));
    int fd = openat(claim->folder, claim->name, O_WRONLY | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        return false;
    bool written = file_write_all(fd, slice_of_text(text.text)) && (!claim->is_shared || fdatasync(fd) == 0);
    return close(fd) == 0 && written;
}

struct rival {
    char host[sizeof(struct utsname)];
    json_int_t pid, machine, renewed; /* 0 while it is being written */
};

/* ST_MISS if the claim has been withdrawn. */
static status_t read_claim(int folder, const char *name, struct rival *rival) {
    SCOPED_BUFFER text = {0};
    status_t status = file_read_in(folder, name, MAX_CLAIM_SIZE, &text);
    if (status != ST_OK)
        return errno == ENOENT ? ST_MISS : status;
    json_auto_t *object = NULL;
    if (json_reader_parse(buffer_slice(&text), &object) == ST_NO_MEMORY)
        return ST_NO_MEMORY;
    rival->pid = (json_int_t)field_number(object, "pid");
    rival->machine = (json_int_t)field_number(object, "machine");
    rival->renewed = (json_int_t)field_number(object, "renewed");
    snprintf(rival->host, sizeof rival->host, "%s", field_text(object, "host"));
    return ST_OK;
}

static status_t refuse(const char *name, const struct rival *rival, const char *outlook) {
    return fail(ST_BUSY,
                "process %lld on %s serves it through another mount, and two daemons would lose each other's "
                "writes. Use a directory on a local disk, or stop that daemon. If it has died, %sremove %s",
                rival->pid, QUOTE_TEXT(rival->host), outlook, QUOTE_TEXT(name));
}

static status_t check_void(const struct claim *ours, const char *name) {
    bool is_local = strncmp(name, LOCAL_PREFIX, strlen(LOCAL_PREFIX)) == 0;
    if (is_local && !ours->is_shared)
        return ST_OK;
    struct rival rival;
    TRY(read_claim(ours->folder, name, &rival));
    if (rival.machine && rival.machine == machine_id()) {
        /* A daemon works in its directory. If it cannot see our claim there, it is dead or this is a copy. */
        if (access(PATH("/proc/%lld/cwd/%s", rival.pid, ours->name), F_OK) == 0)
            return refuse(name, &rival, "");
        if (errno == ENOENT && ours->name[0])
            return ST_OK;
    }
    if (is_local)
        return refuse(name, &rival, "or this is a copy of its directory, ");
    struct rival later = rival;
    if (time(NULL) - rival.renewed >= VOID_AFTER_SECONDS) {
        clock_sleep_ms(WATCH_MS);
        TRY(read_claim(ours->folder, name, &later));
        if (later.renewed == rival.renewed)
            return ST_OK;
    }
    return refuse(name, &later, "wait half a minute or ");
}

status_t claim_make(struct claim *claim, int folder, bool is_shared) {
    *claim = (struct claim){.folder = folder, .is_shared = is_shared};
    snprintf(claim->name, sizeof claim->name, "%s%016" PRIx64, is_shared ? PREFIX : LOCAL_PREFIX,
             clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 42);
    if (!write_claim(claim, O_CREAT | O_EXCL)) {
        status_t status = fail_errno("cannot write %s", QUOTE_TEXT(claim->name));
        claim_withdraw(claim);
        /* A full disk must not keep the daemon from starting, since a flush is the cure. */
        if (is_shared)
            return status;
    }
    SCOPED_DIR *listing = NULL;
    TRY(durable_list(folder, &listing));
    for (const char *name; (name = directory_next_name(listing));) {
        if (strncmp(name, PREFIX, strlen(PREFIX)) != 0 || strcmp(name, claim->name) == 0)
            continue;
        status_t status = check_void(claim, name);
        if (status == ST_OK)
            unlinkat(folder, name, 0);
        else if (status != ST_MISS)
            return status;
    }
    return ST_OK;
}

void claim_renew(const struct claim *claim) {
    if (claim->is_shared)
        write_claim(claim, 0);
}

bool claim_holds(const struct claim *claim) {
    return !claim->is_shared || faccessat(claim->folder, claim->name, F_OK, 0) == 0 || errno != ENOENT;
}

void claim_withdraw(struct claim *claim) {
    if (claim->name[0])
        unlinkat(claim->folder, claim->name, 0);
    claim->name[0] = '\0';
}
