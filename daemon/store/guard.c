#include "guard.h"

#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "bytes.h"

static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
static struct sigaction previous[COUNT_OF(faults)];
static _Thread_local sigjmp_buf *landing;
static char crash_file[PATH_MAX];

void guard_trip(void) {
    if (landing)
        siglongjmp(*landing, 1);
}

static void on_fault(int number) {
    /* An abort comes from malloc, which holds its lock. */
    if (number != SIGABRT)
        guard_trip();
    close(open(crash_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(faults[i], &previous[i], NULL);
    raise(number);
}

void guard_init(void) {
    static bool installed;
    for (size_t i = 0; i < COUNT_OF(faults) && !installed; i++)
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_NODEFER},
                  &previous[i]);
    installed = true;
}

status_t guard_run(status_t (*work)(void *context), void *context) {
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        landing = NULL;
        return fail(ST_CORRUPT, "the data file is damaged or cut short");
    }
    landing = &here;
    status_t status = work(context);
    landing = NULL;
    return status;
}

void guard_leave_on_crash(const char *path) {
    snprintf(crash_file, sizeof crash_file, "%s", path);
}
