#include "exec_worker.h"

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
#include "reads.h"
#include "text.h"
#include "worker.h"

/* ---- One run of the command as a filter of lines, which reach it on stdin alone ---- */

struct filter_run {
    enum {
        FILTER_DONE,       /* it ended well, with as many lines as it was given */
        FILTER_MISCOUNTED, /* it ended well but with another number, or went on past them */
        FILTER_FAILED,     /* it crashed, hung or reported failure */
        FILTER_UNUSABLE,   /* it could not be started */
    } ending;
    char text[160]; /* how it ended, as in "exited with status 1" */
    struct buffer output;
    size_t lines;
};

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

/* The command counts as hung after `timeout_ms` without a new line. The caller frees `run->output`. */
static void filter_run(struct filter_run *run, const char *command, struct slice input, size_t input_lines,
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

/* ---- Chunks of rows ---- */

struct chunk {
    const char *command;
    uint64_t timeout_ms;
    FILE *replies;
    int log;              /* of the files that the command uses */
    struct buffer text;   /* the rows, a line each */
    struct buffer starts; /* a size_t for each row, and one for the end */
};

static void send_reply(FILE *replies, json_t *reply) {
    json_dumpf(reply, replies, JSON_COMPACT);
    json_decref(reply);
    fputc('\n', replies);
    fflush(replies);
}

/* Brackets and commas are how Python prints a list. */
static json_t *parse_ids(struct slice line) {
    static const char separators[] = " \t\r,[]";
    char *text = slice_duplicate(line);
    json_t *ids = json_array();
    bool valid = text && strlen(text) == line.size;
    for (char *at = text; valid && *(at += strspn(at, separators));) {
        errno = 0;
        char *end;
        json_array_append_new(ids, json_integer(strtoll(at, &end, 10)));
        valid = errno == 0 && end != at && strchr(separators, *end);
        at = end;
    }
    free(text);
    if (valid)
        return json_pack("{s:o}", "ids", ids);
    json_decref(ids);
    return json_pack("{s:o}", "error",
                     json_sprintf("the command printed %s, not a line of integers", QUOTE(line)));
}

/* Each row's reply names its run of the command, and the run's first has what that has read. */
static void send_row(const struct chunk *chunk, json_t *reply, bool is_first) {
    static size_t runs;
    if (is_first && json_object_set_new(reply, "reads", reads_take(chunk->log)) != 0)
        exit(EXIT_FAILURE);
    json_object_set_new(reply, "run", json_sprintf("%d %zu", getpid(), runs += is_first));
    send_reply(chunk->replies, reply);
}

static void send_lines(const struct chunk *chunk, struct slice output) {
    for (bool is_first = true; output.size; is_first = false) {
        const uint8_t *end = memchr(output.data, '\n', output.size);
        size_t size = end ? (size_t)(end - output.data) : output.size;
        send_row(chunk, parse_ids(slice_of(output.data, size)), is_first);
        output = slice_after(output, size + (end != NULL));
    }
}

static struct slice rows_of(const struct chunk *chunk, size_t first, size_t count) {
    const size_t *starts = (const size_t *)chunk->starts.data;
    return slice_of(chunk->text.data + starts[first], starts[first + count] - starts[first]);
}

static bool miscounts(const struct chunk *chunk, size_t first, size_t count) {
    struct filter_run run;
    filter_run(&run, chunk->command, rows_of(chunk, first, count), count, chunk->timeout_ms);
    buffer_fini(&run.output);
    return run.ending == FILTER_MISCOUNTED;
}

/* Lost and added lines can cancel out, so nothing more is taken from such a command. The row is named if it
 * can be. */
static _Noreturn void give_up(const struct chunk *chunk, size_t first, size_t count,
                              const struct filter_run *run) {
    size_t culprit = first;
    size_t suspects = count;
    for (size_t half; (half = suspects / 2);) {
        if (miscounts(chunk, culprit, half)) {
            suspects = half;
        } else if (miscounts(chunk, culprit + half, suspects - half)) {
            culprit += half;
            suspects -= half;
        } else {
            break;
        }
    }
    json_t *reply = json_pack(
        "{s:o}", "fatal", json_sprintf("the command %s; it must print exactly one line for each", run->text));
    if (suspects == 1)
        json_object_set_new(reply, "ahead", json_integer((json_int_t)(culprit - first)));
    send_reply(chunk->replies, reply);
    exit(1);
}

static void process(const struct chunk *chunk, size_t first, size_t count) {
    if (count == 0)
        return;
    struct filter_run run;
    filter_run(&run, chunk->command, rows_of(chunk, first, count), count, chunk->timeout_ms);
    if (run.ending == FILTER_DONE)
        send_lines(chunk, buffer_slice(&run.output));
    buffer_fini(&run.output);
    if (run.ending == FILTER_MISCOUNTED)
        give_up(chunk, first, count, &run);
    if (run.ending == FILTER_UNUSABLE) {
        send_reply(chunk->replies,
                   json_pack("{s:o}", "fatal", json_sprintf("the command cannot run: it %s", run.text)));
        exit(1);
    }
    if (run.ending == FILTER_DONE)
        return;
    if (count == 1) {
        send_row(chunk,
                 json_pack("{s:o, s:b}", "error", json_sprintf("the command %s", run.text), "crashed", true),
                 true);
        return;
    }
    /* A command that flushes has shown where it stopped. Otherwise halving finds the row. */
    bool shown = run.lines > 0 && run.lines < count;
    size_t before = shown ? run.lines : count / 2;
    process(chunk, first, before);
    process(chunk, first + before, shown);
    process(chunk, first + before + shown, count - before - shown);
}

static void add_row(struct chunk *chunk, const char *request_line) {
    json_t *request = json_loads(request_line, JSON_ALLOW_NUL, NULL);
    const json_t *text = json_object_get(request, "text");
    size_t start = chunk->text.size;
    buffer_append(&chunk->text, json_string_value(text), json_string_length(text));
    json_decref(request);
    for (size_t i = start; i < chunk->text.size; i++)
        if (strchr("\n\r", chunk->text.data[i]))
            chunk->text.data[i] = ' ';
    buffer_append_text(&chunk->text, "\n");
    buffer_append(&chunk->starts, &chunk->text.size, sizeof(size_t));
}

int exec_worker_main(const char *timeout_ms, const char *command) {
    signal(SIGPIPE, SIG_IGN);
    int copy = fcntl(WORKER_FD, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || fcntl(WORKER_FD, F_SETFD, FD_CLOEXEC) != 0)
        return 2;
    FILE *requests = fdopen(WORKER_FD, "r");
    struct chunk chunk = {
        .command = command, .timeout_ms = strtoull(timeout_ms, NULL, 10), .replies = fdopen(copy, "w")};
    if (!requests || !chunk.replies)
        exit(EXIT_FAILURE);
    if (reads_begin(&chunk.log) != ST_OK) {
        send_reply(chunk.replies, json_pack("{s:s}", "error", failure_text()));
        exit(EXIT_FAILURE);
    }
    json_t *hello =
        json_pack("{s:{s:s, s:s}, s:s}", "config", "producer", "exec", "command", command, "dtype", "int64");
    send_reply(chunk.replies, hello ? hello : json_pack("{s:s}", "error", "the command is not UTF-8"));
    char *line = NULL;
    size_t capacity = 0;
    buffer_append(&chunk.starts, &(size_t){0}, sizeof(size_t));
    while (getline(&line, &capacity, requests) > 0 && !chunk.text.failed && !chunk.starts.failed) {
        if (line[0] != '\n') {
            add_row(&chunk, line);
            continue;
        }
        process(&chunk, 0, chunk.starts.size / sizeof(size_t) - 1);
        chunk.text.size = 0;
        chunk.starts.size = sizeof(size_t);
    }
    free(line);
    buffer_fini(&chunk.text);
    buffer_fini(&chunk.starts);
    fclose(requests);
    fclose(chunk.replies);
    return EXIT_SUCCESS;
}
