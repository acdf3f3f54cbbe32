/* A variant's builds, for this project's own programs. This header is not installed.
 *
 * A build has a head in the variant's evidence (see build_heads.h), and pieces. A piece is a run of notes,
 * which have the form of a trace's entries. docs/internals/storage.md has the format. */
#pragma once

#include "build_heads.h"
#include "experiment.h"
#include "following.h"
#include "variants.h"

/* The build of all that a variant held before it had builds. */
#define TAG_OF_OLD_RECORDS "0.2"

/* Codes are permanent. The name of a file is as in a trace. */
enum note_kind {
    NOTE_ROW = 1,  /* a key, and the start of its source; the notes up to the next row are of this one */
    NOTE_REST = 2, /* the digest of the row's inputs without its files' contents */
    NOTE_FILE = 3, /* one that the source stands for; a digest of 0 while it cannot be read */
    NOTE_READ = 4, /* one that is in the record's trace */
    NOTE_TIME = 5, /* a digest of the size and the time of the file before */
    /* A build's inputs. */
    NOTE_PROJECT = 6,
    NOTE_DIRECTORY = 7,
    NOTE_MANIFEST = 8,
    NOTE_SETTINGS = 9,
    NOTE_CODE = 10,
    NOTE_DEFINITION = 11, /* of the Python file before, which then counts by these alone */
    NOTE_UPSTREAM = 12,   /* a dataset that records have read, and builds_latest() for it */
    NOTE_ROWS_FROM = 13,  /* the dataset that gave the rows, and dataset_digest() for it */
};

struct noted_row {
    struct slice key;
    uint64_t source;
    struct slice notes;
};

static inline uint64_t source_start(struct slice source) {
    return load_le(source.data, smaller(source.size, sizeof(uint64_t)));
}

/* Rows are in the order of this. */
uint64_t row_key_digest(struct slice key);
uint64_t row_shard(struct slice key, uint64_t shards);
/* Takes the first row off `rest`. */
bool row_next(struct slice *rest, struct noted_row *row);

/* Appends the note of a file, and its time unless it has changed since `settled`, from job_settle_clock(). */
void note_file(struct buffer *notes, const struct origin *origin, struct trace_entry file, uint64_t settled);

/* What stands for a manifest in a tag: its absolute path, with the links in its folder's resolved. */
struct path tag_of_path(const char *path);

/* ---- Handles ---- */

/* Makes the handle one on all the variant's records, as they are stored. Call it before the first read. */
void builds_ignore(pc_dataset *dataset);
/* The same for each later handle of this cache that has no tag; and those with one check nothing. */
void builds_ignore_all(pc_cache *cache);

struct reader_place {
    const char *project; /* with a slash at its end */
    bool is_pinned;      /* the user has named the fingerprint */
    bool has_settings;   /* the user has named the settings, by which the variant was found */
    const json_t *head;  /* of a build that this job has made, in place of whichever has the tag; or NULL */
};

/* Says more of a new handle, and counts as opening its name. */
MUST_CHECK status_t builds_open(pc_dataset *dataset, const struct reader_place *place);
/* The config of the variant that was built with these settings, for the caller to free. NULL if there is
 * none, or if the handle's own variant exists. */
MUST_CHECK status_t builds_find_settings(pc_dataset *dataset, const json_t *settings, char **config);

/* ---- The job ---- */

/* A time that is later than that of each change of a file so far, and than that of none to come. */
uint64_t job_settle_clock(void);
/* Counts as opening the name. Builds that have started until now are this job's own concern. */
void job_note_build(pc_cache *cache, const char *name);
/* So that the workers of a build find each name's variant anew. */
void job_forget_choices(void);
/* When this process opened which name, for the workers that it does not fork. */
void job_save(struct buffer *out);
MUST_CHECK status_t job_restore(struct slice saved);

/* Gives an array with the digest, in hex, of each of these definitions in a Python file. NULL if it cannot
 * tell. Without one, each change of the file counts. */
typedef json_t *definition_reader(const char *path, const json_t *names);
void job_set_definition_reader(definition_reader *reader);

/* ---- Loaders. Each fails with ST_STALE, and a message that says what to run. ---- */

/* That the handle stands for the rows of one finished build, unless there is no build. */
MUST_CHECK status_t builds_check_whole(pc_dataset *dataset);
/* Those rows, and for a handle without a tag the records that no build has made; in byte order. */
MUST_CHECK status_t builds_default_keys(pc_dataset *dataset, bool without_stale, pc_key_list *keys);
/* Looks at the files of these rows on several threads, so that the reads need not. */
MUST_CHECK status_t builds_look_ahead(pc_dataset *dataset, const pc_key_list *keys);
/* Checks the handle's build, and about so many of its records. */
MUST_CHECK status_t builds_check_sample(pc_dataset *dataset, size_t rows);

/* ---- Commands ---- */

/* Adds "builds" to each dataset of a status: for each a "tag", "rows", "state" and perhaps a "cause". */
MUST_CHECK status_t builds_report(pc_cache *cache, json_t *status, size_t checked_rows);
enum { STATUS_CHECKED_ROWS = 100000 };
/* Puts such "builds", unchecked, in place of the evidence in an entry of sharing_list(). */
void builds_report_published(json_t *entry);
/* Drops the build that the handle's tag names. */
MUST_CHECK status_t builds_drop(pc_dataset *dataset);

/* Whether the user has given two variants the same settings. */
bool builds_have_same_settings(const json_t *config, const json_t *other);
/* That, and the same function and corpus: so a later build of one takes the other's place. */
bool builds_have_same_role(const json_t *config, const json_t *other);
/* The tag of a finished build of that entry which is not among a later variant's heads, and has more rows
 * than any of those: as when only the validation rows were built after an edit. NULL if there is none. */
const char *builds_left_behind(const json_t *entry, const json_t *later_heads);
/* When the last build of an entry of variants_list() was started; 0 if it has none. */
uint64_t builds_last_start(const json_t *entry, bool only_finished);
/* Which entry of variants_list() a new job gets for the settings of this one: itself, if one of its tags
 * still leads to it. NULL if none with those settings has a build. */
const json_t *builds_meant_by_settings(const json_t *entries, const json_t *entry);
/* For a trace's name of a dataset: the fingerprint of the variant with its settings that was built last. */
MUST_CHECK status_t builds_latest(pc_cache *cache, struct slice upstream, uint64_t *fingerprint);

/* ---- Builders ---- */

/* The heads of this node and of the remote, by tag, for the caller to release. */
MUST_CHECK status_t builds_heads(pc_dataset *dataset, bool persists, json_t **heads);
/* The same, under the lock that builds_store() needs. */
MUST_CHECK status_t builds_begin(pc_dataset *dataset, struct lock **lock, json_t **heads);
MUST_CHECK status_t builds_store(pc_dataset *dataset, const json_t *heads);

struct listed_build;

/* A row as one build has it. */
struct holder {
    const struct listed_build *build;
    const char *tag;
    const json_t *head;
    struct noted_row row;
};

/* Reads the heads again. */
MUST_CHECK status_t builds_refresh(pc_dataset *dataset);
/* Moves `holder`, which starts zeroed, to the next build that has this key. ST_MISS after the last. */
MUST_CHECK status_t builds_next_holder(pc_dataset *dataset, struct slice key, struct holder *holder);
/* The notes of that build's inputs, and where its names led. */
MUST_CHECK status_t builds_inputs(pc_dataset *dataset, const struct listed_build *build, struct slice *notes,
                                  struct origin *origin);
/* Whether the file of this note is there for the reader or as it was noted, and has other contents. */
bool builds_file_differs(const struct origin *reader, const struct origin *noted,
                         const struct trace_entry *file);
/* The keys whose records a build has made, and none holds but perhaps the one with this tag. ST_BUSY while
 * another is unfinished. */
MUST_CHECK status_t builds_former_keys(pc_dataset *dataset, const char *tag, pc_key_list *keys);

/* Starts zeroed, but for the first three. */
struct piece_writer {
    pc_dataset *dataset;
    bool stores, keeps; /* in the daemon, and in this process */
    struct buffer piece;
    json_t *names;
    uint64_t rows, keys; /* the second is a sum of their digests */
};

/* In the order of row_key_digest(). */
MUST_CHECK status_t piece_writer_add(struct piece_writer *writer, struct noted_row row);
/* A run of rows in any order. */
MUST_CHECK status_t piece_writer_add_all(struct piece_writer *writer, struct slice rows);
/* Gives a head's part with the rows that were added, for the caller to release. */
MUST_CHECK status_t piece_writer_end(struct piece_writer *writer, json_t **part);
/* Writes one piece as it is, and gives its name for the caller to release. */
MUST_CHECK status_t piece_write(const struct piece_writer *writer, struct slice piece, json_t **name);
void piece_writer_fini(struct piece_writer *writer);

/* Appends it, from the daemon or else from the remote. */
MUST_CHECK status_t piece_read(pc_dataset *dataset, struct piece_name name, struct buffer *piece);
