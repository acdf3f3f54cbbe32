#include "interrupt.h"

#include <signal.h>
#include <unistd.h>

#include "output.h"
#include "screen.h"

static const char *volatile parting_advice;
static volatile sig_atomic_t clears_line, deferring, pending;
/* A child has the handler too, from its fork until its exec. */
static volatile pid_t adviser;

static _Noreturn void die(int number) {
    output_remove_unfinished();
    const char *advice = parting_advice;
    if (number == SIGINT && advice && getpid() == adviser) {
        const char *parts[] = {clears_line ? "\r\x1b[K" : "", "phonocache: interrupted; ", advice, "\n"};
        /* Ctrl-C may have ended the reader of a pipe, too. */
        signal(SIGPIPE, SIG_IGN);
        for (size_t i = 0; i < COUNT_OF(parts) && file_write_all(STDERR_FILENO, slice_of_text(parts[i]));)
            i++;
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    raise(number);
    /* A container's first process survives that. */
    _exit(128 + number);
}

static void on_signal(int number) {
    if (number != SIGINT || !deferring || pending)
        die(number);
    pending = true;
}

void interrupt_init(void) {
    output_catch_signals(on_signal);
}

void interrupt_advise(const char *advice) {
    clears_line = screen_can_redraw(STDERR_FILENO);
    adviser = getpid();
    parting_advice = advice;
}

void interrupt_defer(void) {
    deferring = true;
}

bool interrupt_is_pending(void) {
    return pending;
}

void interrupt_allow(void) {
    deferring = false;
    if (pending)
        die(SIGINT);
}
