#include "testing.h"

#include <ctype.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "socket_path.h"

struct path scratch_new(void) {
    const char *parent = getenv("TMPDIR");
    struct path path = path_format("%s/phonocache-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(path.text));
    return path;
}

static int remove_entry(const char *path, const struct stat *entry, int type, struct FTW *walk) {
    (void)entry, (void)type, (void)walk;
    return remove(path);
}

void scratch_remove(const char *path) {
    assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

struct buffer documented_vector(const char *page, const char *name) {
    struct buffer text = {0};
    struct buffer bytes = {0};
    assert_ok(file_read(PATH(DOCS "/%s", page), 1 << 20, &text));
    const char *at = strstr(buffer_text(&text), PATH("<!-- vector: %s -->\n```\n", name));
    at = at ? strstr(at, "```\n") : NULL;
    /* A line has its bytes first, and a remark after two spaces. */
    while (at && (at = strchr(at, '\n')) && at[1] != '`')
        for (at++; isxdigit((unsigned char)*at); at += at[2] == ' ' ? 3 : 2)
            buffer_append(&bytes, &(uint8_t){(uint8_t)strtoul((char[]){at[0], at[1], 0}, NULL, 16)}, 1);
    buffer_fini(&text);
    assert_true(bytes.size > 0);
    return bytes;
}

/* The socket's file appears before the daemon listens on it. */
static bool listens(const char *directory) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/" DIRECTORY_SOCKET, directory);
    assert_in_range(length, 1, sizeof address.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0)
        return false;
    bool connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return connected;
}

pid_t daemon_start(const char *directory) {
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(PHONOCACHED, PHONOCACHED, "--dir", directory, NULL);
        _exit(127);
    }
    for (uint64_t deadline = clock_ms() + 30000; !listens(directory); clock_sleep_ms(1))
        assert_true(clock_ms() < deadline);
    return pid;
}

void daemon_stop(pid_t pid) {
    int status = -1;
    assert_int_equal(kill(pid, SIGTERM), 0);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}
