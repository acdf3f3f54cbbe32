#include "scoped.h"

void *scoped_calloc(size_t count, size_t size) {
    return calloc(count, size);
}
