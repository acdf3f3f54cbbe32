#include "log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "text.h"

static bool to_journal;

void log_init(void) {
    /* The variable is inherited, so it counts only if it describes this very stream. */
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat ours;
    char identity[48];
    to_journal = false;
    if (stream && fstat(STDERR_FILENO, &ours) == 0) {
        snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)ours.st_dev, (uintmax_t)ours.st_ino);
        to_journal = strcmp(identity, stream) == 0;
    }
}

void log_line(int priority, const char *format, ...) {
    char text[FAILURE_TEXT_SIZE + 512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    SCOPED_BUFFER line = {0};
    if (to_journal) {
        buffer_printf(&line, "<%d>", priority);
    } else {
        char when[32];
        time_t now = time(NULL);
        struct tm parts;
        strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
        buffer_printf(&line, "%s %s", when,
                      priority == LOG_ERR       ? "error: "
                      : priority == LOG_WARNING ? "warning: "
                                                : "");
    }
    text_append_printable(&line, slice_of_text(text));
    /* A lack of memory is worth a line too, and that needs none. */
    for (char *at = text; line.failed && *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    fprintf(stderr, "%s\n", line.failed ? text : buffer_text(&line));
}
