#include "launch.h"

#include <stdlib.h>
#include <unistd.h>

#include "detached.h"
#include "files.h"
#include "socket_path.h"

#define PROGRAM "phonocached"

status_t launch_daemon(const struct endpoint *endpoint, const struct patience *patience) {
    struct path program =
        endpoint->daemon_program ? path_format("%s", endpoint->daemon_program) : program_find(PROGRAM);
    char *arguments[] = {program.text, "--dir", endpoint->directory, "--idle-exit", "60", "--detach", NULL};
    /* A remote's credentials are none of the daemon's business. */
    struct buffer environment = {0};
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "AWS_", 4) != 0)
            buffer_append(&environment, (const void *)variable, sizeof *variable);
    buffer_append(&environment, (const void *)&(char *){NULL}, sizeof(char *));
    status_t status = buffer_status(&environment);
    if (status == ST_OK)
        status = detached_start(arguments, (char **)environment.data, patience);
    buffer_fini(&environment);
    const char *said = failure_text();
    if (status != ST_IO)
        return status;
    return fail(strstr(said, PROGRAM ": " DIRECTORY_TAKEN) == said ? ST_BUSY : ST_IO, "%.*s",
                (int)strcspn(said, "\n"), said);
}
