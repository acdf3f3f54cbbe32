#include "workshop.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Without a lock, which a fork could leave held; and of no thread, since a library cannot see those end. */
static _Atomic(struct workshop *) spare[16];

struct workshop *workshop_take(void) {
    struct workshop *workshop;
    for (size_t i = 0; i < COUNT_OF(spare); i++)
        if (spare[i] && (workshop = atomic_exchange(&spare[i], NULL)))
            return workshop;
    if ((workshop = malloc(sizeof *workshop)))
        memset(workshop, 0, offsetof(struct workshop, planes));
    return workshop;
}

void workshop_give_back(struct workshop *workshop) {
    for (size_t i = 0; i < COUNT_OF(spare) && workshop; i++)
        if (!spare[i])
            workshop = atomic_exchange(&spare[i], workshop);
    if (!workshop)
        return;
    ZSTD_freeCCtx(workshop->compressor);
    ZSTD_freeDCtx(workshop->decompressor);
    free(workshop->numbers);
    free(workshop);
}
