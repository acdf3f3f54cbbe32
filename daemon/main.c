#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "detach.h"
#include "log.h"
#include "options.h"
#include "server.h"
#include "systemd.h"
#include "text.h"

static void prepare_process(void) {
    /* A data file must never end up as descriptor 2, where the log goes. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    server_hold_signals(true);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = smaller(files.rlim_max, 65536);
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Each further arena would reserve 64 MiB of address space, which `ulimit -v` counts. */
    mallopt(M_ARENA_MAX, 2);
    log_init();
}

static void on_ready(void *context) {
    const struct core_options *core = context;
    log_line(LOG_INFO, "phonocached " PHONOCACHE_VERSION " serves %s on %s",
             QUOTE_TEXT(data_directory_path(core->directory).text),
             QUOTE_TEXT(data_directory_resolve(core->directory, core->socket).text));
    systemd_notify("READY=1");
    detach_report(0, "");
}

static void on_stopping(void *context) {
    (void)context;
    systemd_notify("STOPPING=1");
}

/* A third of the descriptors go to open datasets, and the rest, less a reserve, to clients. */
static void divide_descriptors(struct server_options *server) {
    enum { RESERVE = 48, PER_GENERATION = 5, MAX_CONNECTIONS = 16384 };
    size_t files = (size_t)sysconf(_SC_OPEN_MAX);
    size_t spare = larger(files, 2 * RESERVE) - RESERVE;
    server->core.max_open_generations = spare / 3 / PER_GENERATION;
    server->max_connections = smaller(spare - spare / 3, MAX_CONNECTIONS);
}

static status_t serve(const struct options *options, struct data_directory *directory, bool *was_stopped) {
    int inherited = systemd_listener();
    const char *socket = options->socket.text[0] ? options->socket.text : NULL;
    bool private = !socket && inherited < 0;
    struct listener listener;
    struct server_options server = {
        .core = {.directory = directory,
                 .socket = listener.path.text,
                 .max_value_size = options->max_value_size,
                 .flags = options->settings,
                 .linger_ms = 20,
                 .private = private,
                 .activated = inherited >= 0},
        .listener = &listener,
        .idle_exit_ms = options->idle_exit_ms,
        .on_alive = systemd_alive,
        .on_ready = on_ready,
        .on_stopping = on_stopping,
        .context = &server.core,
    };
    divide_descriptors(&server);
    status_t status =
        blame_file(directory->path.text, listener_init(&listener, socket, inherited, private ? 0600 : 0660));
    if (status == ST_OK && options->detach)
        detach_settle();
    if (status == ST_OK)
        status = server_run(&server, was_stopped);
    listener_unlink(&listener);
    return status;
}

/* Whether to serve a displaced directory as it now is. The next client does that by starting a private
 * daemon, and systemd by starting its own. */
static bool starts_over(const struct options *options, struct data_directory *directory) {
    if (directory->displaced)
        data_directory_await_quiet(directory);
    if (options->idle_exit_ms || systemd_listener() >= 0)
        return false;
    if (data_directory_reopen(directory) == ST_OK)
        return true;
    log_line(LOG_WARNING, "stopping: %s", failure_text());
    return false;
}

static status_t run(const struct options *options) {
    if (options->detach)
        TRY(detach_begin());
    struct data_directory directory;
    TRY(data_directory_init(&directory, options->directory));
    status_t status;
    bool was_stopped = false;
    do
        status = serve(options, &directory, &was_stopped);
    while (status == ST_OK && !was_stopped && starts_over(options, &directory));
    data_directory_fini(&directory);
    return status;
}

int main(int argc, char **argv) {
    struct options options;
    if (options_parse(&options, argc, argv) != ST_OK) {
        fprintf(stderr, "phonocached: %s\nSee phonocached --help.\n", failure_text());
        return 2;
    }
    prepare_process();
    status_t status = run(&options);
    if (status == ST_OK)
        return 0;
    if (!detach_report(1, failure_text()))
        fprintf(stderr, "phonocached: %s\n", failure_text());
    return 1;
}
