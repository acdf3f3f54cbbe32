/* The library that each process of an --exec command preloads. It appends an event to the file that
 * $PHONOCACHE_READS names for each path that the process uses: a letter of events.h, the absolute path and a
 * NUL. It keeps no descriptor and takes no lock, so that it is safe after vfork() and in any thread. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "events.h"

static char log_path[64];

/* Gives the size of the folder's path, or at most 0. */
static long name_folder(int folder, char *out) {
    if (folder == AT_FDCWD)
        return syscall(SYS_getcwd, out, PATH_MAX) - 1;
    char link[] = "/proc/self/fd/0000000000";
    char *digit = link + strlen("/proc/self/fd/");
    for (int rest = folder; rest > 9; rest /= 10)
        digit++;
    for (digit[1] = '\0'; *digit != '/'; folder /= 10)
        *digit-- = (char)('0' + folder % 10);
    return syscall(SYS_readlinkat, AT_FDCWD, link, out, PATH_MAX);
}

static void note(char kind, int folder, const char *path) {
    const char *named = log_path[0] ? log_path : getenv(EVENTS_VARIABLE);
    if (!named || !path || !path[0])
        return;
    int saved = errno;
    char event[PATH_MAX + 2] = {kind};
    long start = path[0] == '/' ? 0 : name_folder(folder, event + 1);
    size_t size = strlen(path) + 1;
    if ((start > 0 || path[0] == '/') && (size_t)start + size < PATH_MAX) {
        event[++start] = '/';
        memcpy(event + start + 1, path, size);
        long fd = syscall(SYS_openat, AT_FDCWD, named, O_WRONLY | O_APPEND | O_CLOEXEC);
        syscall(SYS_write, fd, event, (size_t)start + 1 + size);
        syscall(SYS_close, fd);
    }
    errno = saved;
}

static char by_flags(long flags) {
    if (flags & (O_DIRECTORY | O_PATH))
        return flags & O_PATH ? EVENT_ASKED : EVENT_LISTED;
    if ((flags & O_ACCMODE) == O_RDONLY)
        return EVENT_READ;
    return (flags & O_ACCMODE) == O_WRONLY || flags & O_TRUNC ? EVENT_WRITTEN : EVENT_UPDATED;
}

static char by_mode(const char *mode) {
    if (mode[0] == 'w')
        return EVENT_WRITTEN;
    if (strchr(mode, '+'))
        return EVENT_UPDATED;
    return mode[0] == 'r' ? EVENT_READ : EVENT_WRITTEN;
}

/* Some builds of glibc keep __xstat and its kin only under their old versions, for old programs. */
static void *find_next(const char *name) {
    static const char *const versions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17", "GLIBC_2.27"};
    void *found = dlsym(RTLD_NEXT, name);
    for (size_t i = 0; !found && i < sizeof versions / sizeof *versions; i++)
        found = dlvsym(RTLD_NEXT, name, versions[i]);
    return found;
}

/* Every wrapped function takes at most six integers or pointers, which Linux passes alike. */
union word {
    long number;
    const char *text;
};

#define WRAP(name, before, after) \
    __attribute__((visibility("default"))) long wrap_##name(union word, union word, union word, union word, \
                                                            union word, union word) __asm__(#name); \
    long wrap_##name(union word a, union word b, union word c, union word d, union word e, union word f) { \
        static long (*_Atomic real)(long, ...); \
        if (!real) \
            real = (long (*)(long, ...))find_next(#name); \
        before; \
        errno = real ? errno : ENOSYS; \
        long result = real ? real(a.number, b.number, c.number, d.number, e.number, f.number) : -1; \
        after; \
        return result; \
    }

#define USES(name, has_failed, kind, folder, path) \
    WRAP(name, , \
         if (!(has_failed) || errno == ENOENT) \
             note(has_failed ? EVENT_MISSING : kind, (int)(folder), (path).text))
#define CALL(name, kind, folder, path) USES(name, (int)result < 0, kind, folder, path)
#define CALLS(name, kind, folder, path) CALL(name, kind, folder, path) CALL(name##64, kind, folder, path)
#define STREAM(name, kind) USES(name, !result, kind, AT_FDCWD, a)
#define STARTS(name, path) WRAP(name, note(EVENT_RUN, AT_FDCWD, (path).text), )

/* clang-format off */
CALLS(open, by_flags(b.number), AT_FDCWD, a)
CALL(__open_2, by_flags(b.number), AT_FDCWD, a)
CALL(__open64_2, by_flags(b.number), AT_FDCWD, a)
CALLS(openat, by_flags(c.number), a.number, b)
CALL(__openat_2, by_flags(c.number), a.number, b)
CALL(__openat64_2, by_flags(c.number), a.number, b)
STREAM(fopen, by_mode(b.text))
STREAM(fopen64, by_mode(b.text))
STREAM(freopen, by_mode(b.text))
STREAM(freopen64, by_mode(b.text))
STREAM(opendir, EVENT_LISTED)
CALLS(scandir, EVENT_LISTED, AT_FDCWD, a)
CALLS(stat, EVENT_ASKED, AT_FDCWD, a)
CALLS(lstat, EVENT_ASKED, AT_FDCWD, a)
CALLS(fstatat, EVENT_ASKED, a.number, b)
CALLS(__xstat, EVENT_ASKED, AT_FDCWD, b)
CALLS(__lxstat, EVENT_ASKED, AT_FDCWD, b)
CALLS(__fxstatat, EVENT_ASKED, b.number, c)
CALL(statx, EVENT_ASKED, a.number, b)
CALL(access, EVENT_ASKED, AT_FDCWD, a)
CALL(eaccess, EVENT_ASKED, AT_FDCWD, a)
CALL(euidaccess, EVENT_ASKED, AT_FDCWD, a)
CALL(faccessat, EVENT_ASKED, a.number, b)
CALLS(creat, EVENT_WRITTEN, AT_FDCWD, a)
CALLS(mkstemp, EVENT_WRITTEN, AT_FDCWD, a)
CALLS(mkostemp, EVENT_WRITTEN, AT_FDCWD, a)
CALL(rename, EVENT_WRITTEN, AT_FDCWD, b)
CALL(renameat, EVENT_WRITTEN, c.number, d)
CALL(renameat2, EVENT_WRITTEN, c.number, d)
STARTS(execv, a)
STARTS(execve, a)
STARTS(posix_spawn, b)
/* clang-format on */

static int note_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    (void)context;
    if (strchr(library->dlpi_name, '/'))
        note(EVENT_READ, AT_FDCWD, library->dlpi_name);
    return 0;
}

/* The dynamic linker opens libraries without the functions above. */
__attribute__((destructor)) static void note_libraries(void) {
    dl_iterate_phdr(note_library, NULL);
}

/* The variable is copied, as a program may clear its environment. */
__attribute__((constructor)) static void begin(void) {
    const char *named = getenv(EVENTS_VARIABLE);
    if (named && strlen(named) < sizeof log_path)
        memcpy(log_path, named, strlen(named) + 1);
    note(EVENT_RUN, AT_FDCWD, (union word){.number = (long)getauxval(AT_EXECFN)}.text);
    note_libraries();
}
