#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bounds.h"
#include "command_line.h"
#include "detach.h"
#include "log.h"
#include "server.h"
#include "systemd.h"
#include "text.h"

struct options {
    const char *directory;
    struct path socket; /* absolute, or empty */
    uint64_t idle_exit_ms;
    uint64_t max_value_size;
    struct setting_values settings;
    bool detach;
};

static const char help[] =
    "Usage: phonocached --dir DIR [OPTION...]\n"
    "\n"
    "Serves the cache in DIR over a Unix socket, in the foreground.\n"
    "\n"
    "  --dir DIR            where the data is kept; created if missing\n"
    "  --socket PATH        listen here, for whoever may open PATH (mode 0660). Without\n"
    "                       it the socket is in DIR and admits this user only\n"
    "  --max-size SIZE      drop unused datasets that can be computed again to stay within\n"
    "                       this, and then refuse writes\n"
    "  --min-free SIZE      store no computed value that leaves less free on the disk\n"
    "  --evict-after TIME   drop a dataset for computed values only once it has been unused\n"
    "                       for this long. These three override `phonocache config`\n"
    "  --max-value SIZE     the largest value, up to 2G (default 256M)\n"
    "  --idle-exit SECONDS  stop after this long without clients\n"
    "  --detach             go into the background, and log to DIR/phonocache.log\n"
    "  --help, --version\n"
    "\n"
    "Example: phonocached --dir /scratch/cache --idle-exit 600\n";

static status_t unfit(const char *problem) {
    return fail(ST_BAD_ARGUMENT, "%s %s", problem, QUOTE_TEXT(optarg));
}

static status_t override(struct options *options, enum setting setting) {
    status_t status = settings_parse(&options->settings, setting, optarg);
    return status == ST_OK ? status : fail(status, "--%s", failure_text());
}

static status_t apply(struct options *options, int code) {
    double seconds;
    switch (code) {
    case 'd':
        options->directory = optarg;
        break;
    case 's':
        return path_absolute(optarg, &options->socket);
    case 'v':
        if (!text_parse_size(optarg, &options->max_value_size) || !options->max_value_size ||
            options->max_value_size > CEILING_VALUE_SIZE)
            return unfit("--max-value takes a size up to 2G, not");
        break;
    case 'm':
        return override(options, SETTING_MAX_SIZE);
    case 'f':
        return override(options, SETTING_MIN_FREE);
    case 'e':
        return override(options, SETTING_EVICT_AFTER);
    case 'i':
        if (!text_parse_number(optarg, &seconds) || seconds > 1e9)
            return unfit("--idle-exit takes a number of seconds, not");
        options->idle_exit_ms = (uint64_t)(seconds * 1000);
        break;
    case 'D':
        options->detach = true;
        break;
    case 'h':
        fputs(help, stdout);
        exit(0);
    case 'V':
        puts("phonocached " PHONOCACHE_VERSION);
        exit(0);
    default:
        return unfit("unexpected argument");
    }
    return ST_OK;
}

/* Exits after --help or --version. */
static status_t options_parse(struct options *options, int argc, char **argv) {
    static const struct option known[] = {
        {"dir", required_argument, NULL, 'd'},
        {"socket", required_argument, NULL, 's'},
        {"max-size", required_argument, NULL, 'm'},
        {"min-free", required_argument, NULL, 'f'},
        {"evict-after", required_argument, NULL, 'e'},
        {"max-value", required_argument, NULL, 'v'},
        {"idle-exit", required_argument, NULL, 'i'},
        {"detach", no_argument, NULL, 'D'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    *options = (struct options){.max_value_size = DEFAULT_MAX_VALUE_SIZE};
    for (int code;;) {
        TRY(command_line_next(argc, argv, "h", known, &code));
        if (code == COMMAND_LINE_END)
            break;
        TRY(apply(options, code));
    }
    if (optind < argc || !options->directory)
        return fail(ST_BAD_ARGUMENT, "usage: phonocached --dir DIR [OPTION...]");
    return ST_OK;
}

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

static void on_ready(const struct core_options *core) {
    log_line(LOG_INFO, "phonocached " PHONOCACHE_VERSION " serves %s on %s",
             QUOTE_TEXT(data_directory_path(core->directory).text),
             QUOTE_TEXT(data_directory_resolve(core->directory, core->socket).text));
    systemd_notify("READY=1");
    detach_report(0, "");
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
        .on_ready = on_ready,
    };
    divide_descriptors(&server);
    status_t status =
        blame_file(directory->path.text, listener_init(&listener, socket, inherited, private ? 0600 : 0660));
    if (status == ST_OK && options->detach)
        detach_open_log();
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
