#include "allocation_faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* The C library's function, or a sanitizer's. Each is first needed before there are threads, or else set to
 * the same value by all. */
#define NEXT(name) \
    static __typeof__(name) *_Atomic next; \
    if (!next) \
    next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)

static atomic_long countdown, live;
static atomic_bool failed, keeps_failing;
static const char *mark;

void allocations_fail(long nth, bool lasting) {
    failed = false;
    keeps_failing = lasting;
    countdown = nth;
}

bool allocations_have_failed(void) {
    return failed;
}

long allocations_live(void) {
    return live;
}

static void call_if_present(const char *name) {
    void (*function)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, name);
    if (function)
        function();
}

__attribute__((constructor)) static void read_environment(void) {
    const char *nth = getenv("FAIL_ALLOCATION");
    if (!nth)
        return;
    /* The first backtrace loads a library, which cannot be done from inside malloc(). LeakSanitizer
     * excuses what the loader keeps only if the loader is its direct caller. */
    call_if_present("__lsan_disable");
    backtrace((void *[1]){0}, 1);
    call_if_present("__lsan_enable");
    mark = getenv("FAILED_MARK");
    allocations_fail(strtol(nth, NULL, 10), false);
}

__attribute__((destructor)) static void report_leftovers(void) {
    enum { DESCRIPTORS = 256 };
    const char *path = getenv("LEFTOVERS");
    if (!path)
        return;
    countdown = 0;
    long blocks = live;
    int descriptors = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        descriptors += fcntl(fd, F_GETFD) >= 0;
    int fd = creat(path, 0600);
    dprintf(fd, "%ld %d\n", blocks, descriptors);
    close(fd);
}

static void append_backtrace(const char *path) {
    enum { DEPTH = 32 };
    void *frames[DEPTH];
    int count = backtrace(frames, DEPTH);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    backtrace_symbols_fd(frames, count, fd);
    close(fd);
}

static bool fails_now(void) {
    if (atomic_fetch_sub(&countdown, 1) != 1 && !(failed && keeps_failing))
        return false;
    failed = true;
    if (mark)
        append_backtrace(mark);
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    live += block != NULL;
    return block;
}

EXPORTED void *malloc(size_t size) {
    NEXT(malloc);
    return fails_now() ? NULL : counted(next(size));
}

EXPORTED void *calloc(size_t nmemb, size_t size) {
    NEXT(calloc);
    return fails_now() ? NULL : counted(next(nmemb, size));
}

EXPORTED void *realloc(void *ptr, size_t size) {
    NEXT(realloc);
    if (fails_now())
        return NULL;
    return ptr ? next(ptr, size) : counted(next(ptr, size));
}

EXPORTED int posix_memalign(void **memptr, size_t alignment, size_t size) {
    NEXT(posix_memalign);
    int result = fails_now() ? ENOMEM : next(memptr, alignment, size);
    live += result == 0;
    return result;
}

EXPORTED void free(void *ptr) {
    /* dlsym() may itself free a message. */
    static _Thread_local bool looking __attribute__((tls_model("initial-exec")));
    if (!ptr || looking)
        return;
    looking = true;
    NEXT(free);
    looking = false;
    live--;
    next(ptr);
}
