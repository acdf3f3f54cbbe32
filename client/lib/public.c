#include "public.h"

#include "description.h"

#define X(name, code) _Static_assert((int)PC_##name == (int)ST_##name, #name);
STATUS_CODES(X)
#undef X

#define X(name, code, ...) _Static_assert(PC_DTYPE_##name == (code), #name);
DTYPES(X)
#undef X

_Static_assert((int)PC_DICT == (int)NODE_DICT && (int)PC_ARRAY == (int)NODE_ARRAY, "kinds");
_Static_assert((int)PC_FLAVOR_TENSOR == (int)FLAVOR_TENSOR && (int)PC_FLAVOR_SCALAR == (int)FLAVOR_SCALAR,
               "flavors");
_Static_assert(PC_MAX_DIMENSIONS == MAX_DIMENSIONS && PC_MAX_DEPTH == MAX_DEPTH, "limits");

status_t options_copy(void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    if (!theirs)
        return ST_OK;
    size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof(size_t))
        return fail(ST_BAD_ARGUMENT, "set the options' `size` to the size of the struct");
    memcpy(ours, theirs, smaller(our_size, their_size));
    return ST_OK;
}

const char *pc_last_error(void) {
    return failure_text();
}

const char *pc_version(void) {
    return PHONOCACHE_VERSION;
}

size_t pc_dtype_size(pc_dtype dtype) {
    return dtype_size(dtype);
}

const char *pc_dtype_name(pc_dtype dtype) {
    return dtype_traits(dtype)->name;
}

size_t pc_array_count(const pc_array *array) {
    size_t count = 1;
    for (size_t i = 0; i < array->ndim; i++)
        count *= array->shape[i];
    return count;
}
