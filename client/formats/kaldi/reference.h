/* What a list says of where an array is: `x.npy`, `x.ark:7`, or `x.ark:7[20:30,7:13]`. */
#pragma once

#include "files.h"
#include "formats.h"
#include "held_array.h"

/* Starts zeroed but for the first two fields. It keeps the last archive open. */
struct resolver {
    const struct sink *sink;
    const char *list; /* the file that holds the references */
    struct path open_path;
    FILE *file;
};

/* A relative path counts from --root; without that from the working directory, or else from the list's. */
MUST_CHECK status_t reference_read(struct resolver *resolver, struct slice reference,
                                   struct held_array *held);
void resolver_fini(struct resolver *resolver);
