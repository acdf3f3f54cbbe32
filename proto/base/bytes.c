#include "bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char *slice_duplicate(struct slice slice) {
    uint8_t *copy = malloc(slice.size + 1);
    if (copy)
        *slice_copy(copy, slice) = '\0';
    return (char *)copy;
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    if (buffer->failed || size > SIZE_MAX / 4) {
        buffer->failed = true;
        return NULL;
    }
    /* One byte is always spare, for the NUL of buffer_text(). */
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t capacity = larger(needed, larger(2 * buffer->capacity, 256));
        uint8_t *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    uint8_t *room = buffer_extend(buffer, size);
    if (room)
        slice_copy(room, slice_of(data, size));
}

void buffer_append_from_hex(struct buffer *buffer, const char *hex) {
    for (; hex[0] && hex[1]; hex += 2)
        buffer_append(buffer, &(uint8_t){(uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16)}, 1);
}

void buffer_append_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = (char *)buffer_extend(buffer, (size_t)size);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

const char *buffer_text(struct buffer *buffer) {
    if (!buffer->data)
        return "";
    buffer->data[buffer->size] = '\0';
    return (const char *)buffer->data;
}

void buffer_consume(struct buffer *buffer, size_t size) {
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size);
}

void buffer_fini(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *hex_write(char *to, struct slice bytes) {
    for (size_t i = 0; i < 2 * bytes.size; i++)
        *to++ = "0123456789abcdef"[bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return to;
}

void buffer_append_hex(struct buffer *buffer, struct slice bytes) {
    char *room = (char *)buffer_extend(buffer, 2 * bytes.size);
    if (room)
        hex_write(room, bytes);
}
