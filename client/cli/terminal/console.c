#include "console.h"

#include <stdio.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "canonical.h"
#include "screen.h"

static void write_printable(FILE *stream, struct slice text, const char *end) {
    struct buffer printable = {0};
    text_append_printable(&printable, text);
    fprintf(stream, "%s%s", buffer_text(&printable), end);
    buffer_fini(&printable);
}

static bool showing_transient;

bool console_is_terminal(void) {
    static int known = -1;
    if (known < 0)
        known = screen_can_redraw(STDERR_FILENO);
    return known;
}

void console_transient(const char *line) {
    /* A line that wraps could not be replaced. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\x1b[K", window.ws_col ? window.ws_col - 1 : 79, line);
    showing_transient = true;
}

void console_clear(void) {
    if (showing_transient)
        fputs("\r\x1b[K", stderr);
    showing_transient = false;
}

bool console_confirm(const char *question) {
    char answer[16] = "";
    fprintf(stderr, "%s [y/N] ", question);
    if (!fgets(answer, sizeof answer, stdin))
        return false;
    answer[strcspn(answer, " \r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

void console_say_line(void *unused, const char *line) {
    (void)unused;
    console_clear();
    write_printable(stderr, slice_of_text(line), "\n");
}

void console_print(struct slice text) {
    write_printable(stdout, text, "");
}

void console_print_line(const char *line) {
    console_clear();
    write_printable(stdout, slice_of_text(line), "\n");
    fflush(stdout);
}

void console_print_json_string(struct slice text) {
    struct buffer quoted = {0};
    canonical_append_string(&quoted, text);
    write_printable(stdout, buffer_slice(&quoted), "");
    buffer_fini(&quoted);
}

void console_print_json(json_t *value) {
    struct buffer text = {0};
    if (value)
        canonical_append(&text, value);
    console_print_line(buffer_text(&text));
    buffer_fini(&text);
    json_decref(value);
}
