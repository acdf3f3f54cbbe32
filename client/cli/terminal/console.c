#include "console.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "canonical.h"
#include "clock.h"
#include "interrupt.h"
#include "screen.h"

static void write_printable(FILE *stream, struct slice text, const char *end) {
    SCOPED_BUFFER printable = {0};
    text_append_printable(&printable, text);
    fprintf(stream, "%s%s", buffer_text(&printable), end);
}

static bool showing_transient;

static bool stderr_can_redraw(void) {
    static int known = -1;
    if (known < 0)
        known = screen_can_redraw(STDERR_FILENO);
    return known;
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
    SCOPED_BUFFER quoted = {0};
    canonical_append_string(&quoted, text);
    write_printable(stdout, buffer_slice(&quoted), "");
}

void console_print_json(json_t *value) {
    SCOPED_BUFFER text = {0};
    if (value)
        canonical_append(&text, value);
    console_print_line(buffer_text(&text));
    json_decref(value);
}

enum { BAR_EVERY_MS = 100, LINE_EVERY_MS = 5000, BAR_WIDTH = 20 };

/* A line of ASCII on the terminal, which the next output replaces. */
static void show_transient(const char *line) {
    /* A line that wraps could not be replaced. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\x1b[K", window.ws_col ? window.ws_col - 1 : 79, line);
    showing_transient = true;
}

static void show_progress(void *unused, struct progress *progress) {
    (void)unused;
    uint64_t now = clock_coarse_ms();
    bool bar = stderr_can_redraw();
    if (now - progress->shown_ms < (bar ? BAR_EVERY_MS : LINE_EVERY_MS))
        return;
    progress->shown_ms = now;
    double rate = (double)progress->done * 1000 / (double)(now - progress->started_ms);
    SCOPED_BUFFER line = {0};
    buffer_printf(&line, "%s ", progress->activity);
    if (bar && progress->total) {
        int filled = (int)(smaller(progress->done, progress->total) * BAR_WIDTH / progress->total);
        buffer_printf(&line, "[%.*s%*s] ", filled, "####################", BAR_WIDTH - filled, "");
    }
    buffer_printf(&line, "%" PRIu64, progress->done);
    if (progress->total)
        buffer_printf(&line, "/%" PRIu64, progress->total);
    buffer_printf(&line, ", %.*f/s", rate < 10, rate);
    if (progress->done && progress->done < progress->total)
        buffer_printf(&line, ", %s left", DURATION_TEXT((double)(progress->total - progress->done) / rate));
    if (progress->bytes)
        buffer_printf(&line, ", %s", SIZE_TEXT(progress->bytes));
    if (bar)
        show_transient(buffer_text(&line));
    else
        console_say("%s", buffer_text(&line));
}

static void enter_stage(void *unused, enum stage stage) {
    (void)unused;
    if (stage == STAGE_COMPUTING)
        interrupt_defer();
    else if (stage == STAGE_COMPUTED)
        interrupt_allow();
    else if (stage == STAGE_SWAPPING)
        interrupt_advise(
            "the new records were being swapped in, and `phonocache status` shows whether they were");
    else if (stage == STAGE_LOADING_PACKS)
        interrupt_advise("the same command loads the packs again, and completes the import");
}

static bool is_interrupted(void *unused) {
    (void)unused;
    return interrupt_is_pending();
}

const struct reporter terminal_reporter = {console_say_line, show_progress, enter_stage, is_interrupted,
                                           NULL};
