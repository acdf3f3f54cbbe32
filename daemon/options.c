#include "options.h"

#include <stdio.h>
#include <stdlib.h>

#include "bounds.h"
#include "command_line.h"
#include "text.h"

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

status_t options_parse(struct options *options, int argc, char **argv) {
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
