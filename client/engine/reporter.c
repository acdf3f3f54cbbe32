#include "reporter.h"

#include <stdarg.h>
#include <stdio.h>

#include "clock.h"

void reporter_say(const struct reporter *reporter, const char *format, ...) {
    char line[2 * FAILURE_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    reporter->say(reporter->context, line);
}

struct progress progress_begin(const struct reporter *reporter, const char *activity, uint64_t total) {
    uint64_t now = clock_coarse_ms();
    return (struct progress){reporter, activity, total, .started_ms = now, .shown_ms = now};
}
