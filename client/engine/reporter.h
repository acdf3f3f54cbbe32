/* How an engine tells its caller what happens, since it prints nothing itself. */
#pragma once

#include "bytes.h"

struct progress {
    const struct reporter *reporter;
    const char *activity;
    uint64_t total; /* 0 if unknown */
    uint64_t done, bytes;
    uint64_t started_ms;
    uint64_t shown_ms; /* for the reporter to keep */
};

/* The points at which what an interruption would cost changes. */
enum stage {
    STAGE_COMPUTING,     /* from here on `interrupted` is asked, so that finished rows can be saved */
    STAGE_COMPUTED,      /* they are saved, and it is asked no more */
    STAGE_SWAPPING,      /* the daemon finishes a rebuild's swap, whatever becomes of its client */
    STAGE_LOADING_PACKS, /* into an empty dataset they are stored all together or not at all */
};

struct reporter {
    /* A line for people. It may hold users' text as it came. */
    void (*say)(void *context, const char *line);
    /* Called as often as for every row. */
    void (*progress)(void *context, struct progress *progress);
    void (*stage)(void *context, enum stage stage);
    bool (*interrupted)(void *context);
    void *context;
};

void reporter_say(const struct reporter *reporter, const char *format, ...) PRINTF_LIKE(2, 3);

static inline void reporter_stage(const struct reporter *reporter, enum stage stage) {
    reporter->stage(reporter->context, stage);
}

static inline bool reporter_is_interrupted(const struct reporter *reporter) {
    return reporter->interrupted(reporter->context);
}

struct progress progress_begin(const struct reporter *reporter, const char *activity, uint64_t total);

static inline void progress_show(struct progress *progress) {
    progress->reporter->progress(progress->reporter->context, progress);
}
