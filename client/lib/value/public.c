#include "public.h"

#include <stdio.h>

#include "checksum.h"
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

/* ---- Sources: digests of what values were computed from ---- */

pc_source pc_source_of(pc_bytes input) {
    pc_source source;
    checksum_128(slice_of_bytes(input), 0, source.digest);
    return source;
}

static bool read_lone_file(struct slice json, pc_source *source) {
    struct slice start = slice_of_text("{\"$file\":\"");
    bool is_file = json.size == start.size + 2 * sizeof source->digest + 2 && slice_starts_with(json, start);
    for (size_t i = 0, at = start.size; is_file && i < sizeof source->digest; i++, at += 2)
        is_file = sscanf((char[]){(char)json.data[at], (char)json.data[at + 1], 0}, "%hhx",
                         &source->digest[i]) == 1;
    return is_file;
}

pc_status pc_source_of_inputs(pc_bytes json, pc_source *source) {
    if (read_lone_file(slice_of_bytes(json), source))
        return ST_OK;
    SCOPED_BUFFER marked = {0};
    buffer_append_text(&marked, "\xff"); /* no text starts with this byte */
    buffer_append(&marked, json.data, json.size);
    *source = pc_source_of(bytes_of_slice(buffer_slice(&marked)));
    return buffer_status(&marked);
}
