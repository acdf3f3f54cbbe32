#include "filter.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bounds.h"
#include "clock.h"
#include "text.h"
#include "worker.h"

#define MAX_LINE_SIZE (16 * MIB)

static volatile sig_atomic_t running_group;

/* The command has a process group of its own, so that all of a pipeline can be ended. It must not outlive the
 * build. */
static void leave_together(int number) {
    if (running_group)
        kill(-running_group, SIGKILL);
    _exit(128 + number);
}

static pid_t start(const char *command, int *to, int *from) {
    signal(SIGINT, leave_together);
    signal(SIGTERM, leave_together);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    int in[2];
    int out[2];
    pid_t pid = pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        return pid;
    setpgid(pid, pid);
    if (pid == 0) {
        dup2(in[0], STDIN_FILENO);
        dup2(out[1], STDOUT_FILENO);
        signal(SIGPIPE, SIG_DFL);
        /* A command that flushes shows at which row it hangs. */
        setenv("PYTHONUNBUFFERED", "1", 0);
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(127);
    }
    running_group = pid;
    close(in[0]);
    close(out[1]);
    fcntl(*to = in[1], F_SETFL, O_NONBLOCK);
    *from = out[0];
    return pid;
}

struct pump {
    struct filter_run *run;
    struct pollfd to, from;
    struct slice input;
    size_t line_start;
};

static void close_end(struct pollfd *end) {
    if (end->fd >= 0)
        close(end->fd);
    end->fd = -1;
}

static void move_bytes(struct pump *pump) {
    struct pollfd ends[] = {pump->to, pump->from};
    poll(ends, COUNT_OF(ends), pump->from.fd >= 0 ? 100 : 1);
    if (pump->to.fd >= 0 && ends[0].revents) {
        ssize_t sent = write(pump->to.fd, pump->input.data, pump->input.size);
        pump->input = slice_after(pump->input, sent > 0 ? (size_t)sent : 0);
        if (pump->input.size == 0 || (sent < 0 && errno != EAGAIN))
            close_end(&pump->to);
    }
    if (pump->from.fd < 0 || !ends[1].revents)
        return;
    uint8_t bytes[65536];
    ssize_t got = read(pump->from.fd, bytes, sizeof bytes);
    if (got <= 0)
        close_end(&pump->from);
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] == '\n') {
            pump->run->lines++;
            pump->line_start = pump->run->output.size + (size_t)i + 1;
        }
    }
    buffer_append(&pump->run->output, bytes, got > 0 ? (size_t)got : 0);
}

static void judge_exit(struct filter_run *run, int status, size_t input_lines) {
    snprintf(run->text, sizeof run->text, "%s", worker_describe_exit(status).text);
    if (WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127) && run->lines == 0) {
        run->ending = FILTER_UNUSABLE;
    } else if (status == 0) {
        run->lines += run->output.size && run->output.data[run->output.size - 1] != '\n';
        run->ending = run->lines == input_lines ? FILTER_DONE : FILTER_MISCOUNTED;
        snprintf(run->text, sizeof run->text, "printed %zu line%s for %zu", run->lines, plural(run->lines),
                 input_lines);
    }
}

void filter_run(struct filter_run *run, const char *command, struct slice input, size_t input_lines,
                uint64_t timeout_ms) {
    *run = (struct filter_run){.ending = FILTER_FAILED};
    struct pump pump = {.run = run, .to.events = POLLOUT, .from.events = POLLIN, .input = input};
    pid_t pid = start(command, &pump.to.fd, &pump.from.fd);
    if (pid < 0) {
        run->ending = FILTER_UNUSABLE;
        snprintf(run->text, sizeof run->text, "could not be started: %m");
        return;
    }
    int status = 0;
    bool exited = false;
    for (uint64_t heard_ms = clock_ms(); !run->text[0];) {
        size_t lines_before = run->lines;
        move_bytes(&pump);
        heard_ms = run->lines > lines_before ? clock_ms() : heard_ms;
        /* Something that it left running may hold the pipe open, so an empty pipe will do for the end. */
        exited = exited || waitpid(pid, &status, WNOHANG) == pid;
        if (exited && poll(&pump.from, 1, 0) == 0) {
            judge_exit(run, status, input_lines);
        } else if (run->lines > 2 * input_lines + 1000) {
            run->ending = FILTER_MISCOUNTED;
            snprintf(run->text, sizeof run->text, "printed over %zu lines for %zu", 2 * input_lines,
                     input_lines);
        } else if (run->output.failed || run->output.size - pump.line_start > MAX_LINE_SIZE) {
            snprintf(run->text, sizeof run->text, "printed a line of over %zu MiB", MAX_LINE_SIZE / MIB);
        } else if (clock_ms() - heard_ms > timeout_ms) {
            snprintf(run->text, sizeof run->text, "gave no answer within %g s (--row-timeout)",
                     (double)timeout_ms / 1000);
        }
    }
    if (!exited) {
        kill(-pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    running_group = 0;
    close_end(&pump.to);
    close_end(&pump.from);
}
