/* Holds a file against what a build or a trace has noted of it, as a reader does. */
#pragma once

#include "following.h"

struct file_check {
    struct origin origins[2]; /* the reader's, and the noted one, whose directory is NULL if there is none */
    uint64_t seed;            /* a digest of both */
    uint64_t since;           /* see job.h */
    bool may_look, may_read;  /* at a file's time, and its contents */
    struct path absent[2];    /* for each origin, the last folder that was not there */
};

enum file_state {
    FILE_SAME,
    FILE_GONE,
    FILE_CHANGED,
    FILE_UNKNOWN, /* without looking or reading */
};

/* Leaves the paths alone but for their first bytes, as they are large. */
void file_check_init(struct file_check *check, const struct origin *reader, const struct origin *noted,
                     uint64_t since);

/* `input` has a trace's kind, and `time` is the digest of a NOTE_TIME, or 0. `path`, which may be NULL, gets
 * where a changed one was found. */
enum file_state file_check_run(struct file_check *check, const struct trace_entry *input, uint64_t time,
                               struct path *path);

/* Takes a file's note off `notes`, with the time after it. Skips all other notes. */
bool notes_next_file(struct slice *notes, struct trace_entry *file, uint64_t *time);
