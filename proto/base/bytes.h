/* Borrowed slices, owned buffers and little-endian integers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "scoped.h"
#include "status.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "array bytes are stored as they lie in memory");
_Static_assert(sizeof(size_t) == 8, "sizes from records are added without overflow checks in 64 bits");

/* For a loop that is to be compiled anew for each constant argument. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

struct slice {
    const uint8_t *data;
    size_t size;
};

#define NO_SLICE ((struct slice){NULL, 0})

static inline struct slice slice_of(const void *data, size_t size) {
    return (struct slice){data, size};
}

/* NULL gives the empty slice. */
static inline struct slice slice_of_text(const char *text) {
    return slice_of(text, text ? strlen(text) : 0);
}

static inline struct slice slice_after(struct slice whole, size_t skipped) {
    return skipped ? slice_of(whole.data + skipped, whole.size - skipped) : whole;
}

static inline bool slice_starts_with(struct slice whole, struct slice start) {
    return whole.size >= start.size && (start.size == 0 || memcmp(whole.data, start.data, start.size) == 0);
}

static inline bool slice_equal(struct slice a, struct slice b) {
    return a.size == b.size && slice_starts_with(a, b);
}

/* In byte order, as memcmp() and LMDB have it. */
static inline int slice_compare(struct slice a, struct slice b) {
    int order = a.size && b.size ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool slice_is(struct slice slice, const char *text) {
    return slice_equal(slice, slice_of_text(text));
}

/* Like memcpy, but an empty slice may have no address. Returns the end of the copy. */
static inline uint8_t *slice_copy(uint8_t *to, struct slice from) {
    if (from.size)
        memcpy(to, from.data, from.size);
    return to + from.size;
}

/* A NUL-terminated copy for the caller to free, or NULL without memory. */
char *slice_duplicate(struct slice slice);

/* Starts zeroed. A failed allocation sticks, so a run of appends needs one buffer_status() at its end. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Adds `size` uninitialised bytes and returns them, or NULL. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
/* The bytes that these digits stand for. */
void buffer_append_from_hex(struct buffer *buffer, const char *hex);
/* Gives the end of the digits. */
char *hex_write(char *to, struct slice bytes);
void buffer_append_hex(struct buffer *buffer, struct slice bytes);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* The contents as a C string, valid until the next append. */
const char *buffer_text(struct buffer *buffer);
/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_fini(struct buffer *buffer);
/* Declares a buffer that is freed when its scope ends. Not for a frame that siglongjmp() may leave. */
#define SCOPED_BUFFER SCOPED(buffer_fini) struct buffer

static inline struct slice buffer_slice(const struct buffer *buffer) {
    return slice_of(buffer->data, buffer->size);
}

MUST_CHECK static inline status_t buffer_status(const struct buffer *buffer) {
    return buffer->failed ? fail_memory() : ST_OK;
}

static inline uint64_t load_le(const uint8_t *at, size_t width) {
    uint64_t value = 0;
    memcpy(&value, at, width);
    return value;
}

static inline void store_le(uint8_t *at, uint64_t value, size_t width) {
    memcpy(at, &value, width);
}

static inline size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}
