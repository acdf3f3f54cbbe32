/* The files that a producer's values depend on. Each set of them is an object from label to digest. */
#pragma once

#include "checksum.h"
#include "producer.h"

struct uses {
    json_t *declared; /* by --depends, and espeak-ng's data unless it is the usual */
    json_t *named;    /* by the text of an --exec command */
    json_t *written;  /* those of the named that the command was seen to write, as it left them */
};

/* Looks at the files as they are now. `with_times` also tells apart two writes of the same contents. Call
 * uses_fini() even if this fails. */
MUST_CHECK status_t uses_init(struct uses *uses, const struct producer *producer, const json_t *recipe,
                              bool with_times);
void uses_fini(struct uses *uses);

/* The declared and the named, without those in `written`. For the caller to release. */
json_t *uses_counted(const struct uses *uses, const json_t *written);

/* One digest of all that count, or "" if there are none. */
struct digest_text uses_text(const struct uses *uses);

/* True for a file that is absent, too. */
bool uses_is_empty(const json_t *digest);

/* The producer's config with those that count under "uses", which is left out if it is empty.
 * For the caller to free. NULL without memory. */
char *uses_config(const struct uses *uses, const struct producer *producer);

/* Adds the labels that two sets do not have alike. */
void uses_add_differing(json_t *labels, json_t *first, json_t *second);
