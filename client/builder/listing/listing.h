/* A build's entry in its variant's list of builds. It is opened before the first record is stored, and ended
 * with the rows that have records. */
#pragma once

#include "builder.h"
#include "builds.h"

struct build;

struct listing {
    bool is_kept; /* false for rows that are only some of a dataset's, and for a mere check */
    bool is_open;
    json_t *head; /* with the tag, and what else is known before the rows; in the end as it is stored */
    char *tag;
    uint64_t settled;        /* see note_file() */
    struct buffer manifests; /* a NOTE_MANIFEST for each that is a file, as it was before it was read */
    struct buffer handed;    /* for a task: its inputs' notes, and then its rows */
};

/* Call before the first row is read, and listing_fini() even if this fails. */
MUST_CHECK status_t listing_init(struct build *build);
void listing_fini(struct listing *listing);
/* What stands for a manifest in a tag. NULL without memory. */
json_t *listing_manifest_name(const char *path);
/* The tag of a build of these, which are such names. For the caller to free. */
char *listing_tag_of(const json_t *manifests);

/* Says that the build is under way, unless it is known to change nothing; or without `is_storing`, unless it
 * may yet turn out so. */
MUST_CHECK status_t listing_open(struct build *build, bool is_storing);
MUST_CHECK status_t listing_end(struct build *build);

/* For a rebuild, under the lock of builds_begin(): gives `head` the rows of its own manifests. Its pieces go
 * to `variant`. */
MUST_CHECK status_t listing_renew(struct build *build, pc_dataset *variant, json_t *head);
