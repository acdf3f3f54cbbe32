/* The files that a producer's values depend on, as far as they are known before it runs. Each set of them is
 * an object from label to digest. */
#pragma once

#include "checksum.h"
#include "producer.h"
#include "scoped_handles.h"

struct uses {
    json_t *declared;  /* by --depends, and espeak-ng's data unless it is the usual */
    json_t *named;     /* by the text of an --exec command */
    json_t *installed; /* espeak-ng's library and data, which the config leaves out */
};

/* Looks at the files as they are now. Call uses_fini() even if this fails. */
MUST_CHECK status_t uses_init(struct uses *uses, const struct producer *producer, const json_t *recipe,
                              bool skips_hidden);
void uses_fini(struct uses *uses);
#define SCOPED_USES SCOPED(uses_fini) struct uses

/* The named alone, for the caller to release. */
MUST_CHECK status_t uses_named(const struct producer *producer, const json_t *recipe, json_t **named);

/* Reads the file, whatever the daemon remembers of it. */
MUST_CHECK status_t uses_digest_file(const char *path, pc_source *digest);
/* That of a file, or of a folder with all in it. NULL if it cannot be read. */
json_t *uses_digest(pc_cache *cache, const char *path);

/* The declared and the named, for the caller to release. */
json_t *uses_counted(const struct uses *uses);
/* With the installed too. */
json_t *uses_all(const struct uses *uses);

/* The producer's config with those that count under "uses", which is left out if it is empty.
 * For the caller to free. NULL without memory. */
char *uses_config(const struct uses *uses, const struct producer *producer);

/* Takes over the text. The result has $PWD where the command spells out the recipe's directory. */
json_t *uses_portable_config(char *config, const json_t *recipe);
