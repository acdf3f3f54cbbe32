#include "endpoint.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "detached.h"
#include "filesystem.h"
#include "socket_path.h"
#include "text.h"

#define PROGRAM "phonocached"

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

status_t endpoint_user_directory(struct path *directory) {
    const char *cache_home = variable("XDG_CACHE_HOME");
    const char *home = variable("HOME");
    *directory = path_format("%s", "");
    if (cache_home && cache_home[0] == '/')
        *directory = path_format("%s/phonocache", cache_home);
    else if (home && access(home, W_OK) == 0)
        *directory = path_format("%s/.cache/phonocache", home);
    if (directory->text[0] && !filesystem_if_shared(directory->text))
        return ST_OK;
    /* Anyone can create this name, so it counts only if it is really this user's. */
    *directory = path_format("/var/tmp/phonocache-%u", geteuid());
    struct stat found;
    mkdir(directory->text, 0700);
    if (lstat(directory->text, &found) == 0 && (!S_ISDIR(found.st_mode) || found.st_uid != geteuid()))
        return fail(ST_DENIED,
                    "%s belongs to another user; set PHONOCACHE_DIR to a directory on a local disk",
                    QUOTE_TEXT(directory->text));
    return ST_OK;
}

static status_t copy_absolute(const char *path, char **copy) {
    struct path absolute;
    TRY(path_absolute(path, &absolute));
    *copy = strdup(absolute.text);
    return *copy ? ST_OK : fail_memory();
}

static status_t use_directory(struct endpoint *endpoint, const char *directory) {
    TRY(copy_absolute(directory, &endpoint->directory));
    TRY(copy_absolute(PATH("%s/" DIRECTORY_DATA, endpoint->directory), &endpoint->data));
    return copy_absolute(PATH("%s/" DIRECTORY_SOCKET, endpoint->directory), &endpoint->socket);
}

static status_t use_default(struct endpoint *endpoint) {
    const char *socket = variable("PHONOCACHE_SOCKET");
    const char *directory = variable("PHONOCACHE_DIR");
    if (directory) {
        TRY(use_directory(endpoint, directory));
        /* Where both name the same daemon, the directory lets a worker start it again. */
        if (!socket || strcmp(socket, endpoint->socket) == 0)
            return ST_OK;
        endpoint_fini(endpoint);
    }
    if (socket || access(SYSTEM_SOCKET, F_OK) == 0)
        return copy_absolute(socket ? socket : SYSTEM_SOCKET, &endpoint->socket);
    struct path own;
    TRY(endpoint_user_directory(&own));
    return use_directory(endpoint, own.text);
}

status_t endpoint_init(struct endpoint *endpoint, const pc_options *options) {
    *endpoint = (struct endpoint){0};
    if (options->socket_path && options->directory)
        return fail(ST_BAD_ARGUMENT, "give a socket or a directory, not both");
    if (options->socket_path)
        TRY(copy_absolute(options->socket_path, &endpoint->socket));
    else
        TRY(options->directory ? use_directory(endpoint, options->directory) : use_default(endpoint));
    return options->daemon_program ? copy_absolute(options->daemon_program, &endpoint->daemon_program)
                                   : ST_OK;
}

void endpoint_fini(struct endpoint *endpoint) {
    free(endpoint->socket);
    free(endpoint->directory);
    free(endpoint->data);
    free(endpoint->daemon_program);
    *endpoint = (struct endpoint){0};
}

static status_t launch(const struct endpoint *endpoint, const struct patience *patience) {
    struct path program =
        endpoint->daemon_program ? path_format("%s", endpoint->daemon_program) : program_find(PROGRAM);
    char *arguments[] = {program.text, "--dir", endpoint->directory, "--idle-exit", "60", "--detach", NULL};
    /* A remote's credentials are none of the daemon's business. */
    SCOPED_BUFFER environment = {0};
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "AWS_", 4) != 0)
            buffer_append(&environment, (const void *)variable, sizeof *variable);
    buffer_append(&environment, (const void *)&(char *){NULL}, sizeof(char *));
    TRY(buffer_status(&environment));
    return detached_start(arguments, (char **)environment.data, patience);
}

status_t endpoint_start_daemon(const struct endpoint *endpoint, const struct patience *patience) {
    status_t status = launch(endpoint, patience);
    const char *cause = failure_text();
    if (status == ST_INTERRUPTED)
        return status;
    bool is_taken =
        status == ST_BUSY || (status == ST_IO && strstr(cause, PROGRAM ": " DIRECTORY_TAKEN) == cause);
    if (status == ST_OK || is_taken)
        return ST_OK;
    /* ST_IO comes with all that the daemon has printed, of which the first line is its reason. */
    if (strstr(cause, PROGRAM ": ") == cause)
        cause += strlen(PROGRAM ": ");
    struct formatted reason = text_format("%.*s", (int)strcspn(cause, status == ST_IO ? "\n" : ""), cause);
    struct quoted directory = text_quote(slice_of_text(endpoint->directory));
    return strstr(reason.text, directory.text)
               ? fail(ST_UNAVAILABLE, "cannot start a daemon: %s", reason.text)
               : fail(ST_UNAVAILABLE, "cannot start a daemon for %s: %s", directory.text, reason.text);
}
