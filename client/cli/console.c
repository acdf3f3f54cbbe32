#include "console.h"

#include <stdarg.h>
#include <stdio.h>

#include "text.h"

static void write_printable(FILE *stream, struct slice text, const char *end) {
    struct buffer printable = {0};
    text_append_printable(&printable, text);
    fprintf(stream, "%s%s", buffer_text(&printable), end);
    buffer_fini(&printable);
}

void console_say(const char *format, ...) {
    char line[2 * FAILURE_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_printable(stderr, slice_of_text(line), "\n");
}

void console_print(struct slice text) {
    write_printable(stdout, text, "");
}
