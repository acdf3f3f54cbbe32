#include "output.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "text.h"

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};

static bool signal_is_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void output_catch_signals(void (*handler)(int number)) {
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        if (!signal_is_ignored(ending_signals[i]))
            sigaction(ending_signals[i], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
                      NULL);
}

void output_hold_signals(bool held) {
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        if (!signal_is_ignored(ending_signals[i]))
            sigaddset(&signals, ending_signals[i]);
    pthread_sigmask(held ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

status_t output_check_signals(void) {
    sigset_t waiting;
    sigpending(&waiting);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        if (sigismember(&waiting, ending_signals[i]))
            return fail(ST_INTERRUPTED, "interrupted");
    return ST_OK;
}

/* An ark and its scp are written together. */
static const char *volatile unfinished[2];

void output_remove_unfinished(void) {
    for (size_t i = 0; i < COUNT_OF(unfinished); i++)
        if (unfinished[i])
            unlink(unfinished[i]);
}

static void replace_unfinished(const char *old, const char *path) {
    unfinished[unfinished[0] == old ? 0 : 1] = path;
}

struct path output_template(const char *path) {
    struct path parent = path_parent(path);
    return path_format("%s/.phonocache-XXXXXX", parent.text);
}

mode_t output_mode(mode_t wanted) {
    mode_t mask = umask(0);
    umask(mask);
    return wanted & ~mask;
}

static status_t write_failure(const struct output *output) {
    return fail_errno("cannot write %s", QUOTE_TEXT(output->path.text));
}

static int open_descriptor(struct output *output) {
    struct stat found;
    if (strcmp(output->path.text, "-") == 0)
        return dup(STDOUT_FILENO);
    if (stat(output->path.text, &found) == 0 && !S_ISREG(found.st_mode))
        return open(output->path.text, O_WRONLY | O_CLOEXEC);
    /* A link stays a link. */
    struct path real;
    if (realpath(output->path.text, real.text))
        output->path = real;
    struct path temporary = output_template(output->path.text);
    int fd = mkostemp(temporary.text, O_CLOEXEC);
    if (fd >= 0) {
        output->temporary = temporary;
        replace_unfinished(NULL, output->temporary.text);
        fchmod(fd, output_mode(0666));
    }
    return fd;
}

status_t output_begin(struct output *output, const char *path) {
    *output = (struct output){.path = path_format("%s", path)};
    int fd = open_descriptor(output);
    if (fd >= 0 && !(output->file = fdopen(fd, "w")))
        close(fd);
    return output->file ? ST_OK : write_failure(output);
}

status_t output_write(struct output *output, struct slice bytes) {
    return bytes.size == 0 || fwrite(bytes.data, bytes.size, 1, output->file) == 1 ? ST_OK
                                                                                   : write_failure(output);
}

status_t output_end(struct output *output, status_t status) {
    const char *temporary = output->temporary.text;
    if (status == ST_OK && (fflush(output->file) != 0 || (temporary[0] && fsync(fileno(output->file)) != 0)))
        status = write_failure(output);
    if (output->file && fclose(output->file) != 0 && status == ST_OK)
        status = write_failure(output);
    output->file = NULL;
    if (!temporary[0])
        return status;
    if (status == ST_OK && rename(temporary, output->path.text) != 0)
        status = write_failure(output);
    if (status != ST_OK)
        unlink(temporary);
    replace_unfinished(temporary, NULL);
    return status;
}
