/* Variables that clean up after themselves at the end of their block, so that a function can return early.
 * Each needs an initial value. Other headers have such macros for their own types. */
#pragma once

#include <stdlib.h>

/* Some clangs do not count the cleanup as a use. */
#define SCOPED(fini) __attribute__((cleanup(fini), unused))

/* calloc(), out of sight of the static analyzer, which knows nothing of cleanups and would report a leak. */
void *scoped_calloc(size_t count, size_t size);

static inline void scoped_free(void *variable) {
    free(*(void **)variable);
}

#define SCOPED_MEMORY SCOPED(scoped_free)
