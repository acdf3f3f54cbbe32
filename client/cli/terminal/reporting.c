/* terminal_reporter. */
#include <inttypes.h>

#include "clock.h"
#include "console.h"
#include "interrupt.h"

enum { BAR_EVERY_MS = 100, LINE_EVERY_MS = 5000, BAR_WIDTH = 20 };

static void show_progress(void *unused, struct progress *progress) {
    (void)unused;
    uint64_t now = clock_coarse_ms();
    bool bar = console_is_terminal();
    if (now - progress->shown_ms < (bar ? BAR_EVERY_MS : LINE_EVERY_MS))
        return;
    progress->shown_ms = now;
    double rate = (double)progress->done * 1000 / (double)(now - progress->started_ms);
    struct buffer line = {0};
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
        console_transient(buffer_text(&line));
    else
        console_say("%s", buffer_text(&line));
    buffer_fini(&line);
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
