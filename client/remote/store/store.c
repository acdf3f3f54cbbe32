#include "store.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bounds.h"
#include "downtime.h"
#include "files.h"
#include "text.h"

#define MAX_SMALL_OBJECT (64 * MIB)

/* The directory itself may not be there yet. */
static void resolve_links(struct path *path) {
    struct path real;
    const char *last = strrchr(path->text, '/');
    if (realpath(path->text, real.text))
        *path = real;
    else if (last && last[1] && realpath(path_parent(path->text).text, real.text))
        *path = path_format("%s%s", real.text[1] ? real.text : "", last);
}

status_t store_parse(const char *given, const struct store_type **type, char **url) {
    struct path path = path_format("%s", given);
    const char *rest = strstr(given, "://");
    *type = strncmp(given, "s3://", 5) == 0 ? &store_s3 : &store_directory;
    /* It is not quoted, as it may hold a password. */
    if (rest && memchr(rest, '@', 3 + strcspn(rest + 3, "/")))
        return fail(ST_BAD_ARGUMENT,
                    "the remote's URL has a user or a password; give those as AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY");
    if (strncmp(given, "file:///", 8) == 0)
        path = path_format("%s", given + 7);
    else if (*type == &store_s3 ? !given[5] || given[5] == '/' || !utf8_valid(slice_of_text(given))
                                : rest || strncasecmp(given, "s3:", 3) == 0)
        return fail(
            ST_BAD_ARGUMENT,
            "the remote %s is neither a directory nor s3://BUCKET/PREFIX; a server's address goes into "
            "AWS_ENDPOINT_URL",
            QUOTE_TEXT(given));
    else if (given[0] == '~' && given[1] == '/' && secure_getenv("HOME"))
        path = path_format("%s%s", secure_getenv("HOME"), given + 1);
    else if (*type == &store_directory)
        TRY(path_absolute(given, &path));
    if (*type == &store_directory)
        resolve_links(&path);
    size_t size = strlen(path.text);
    while (size > 1 && path.text[size - 1] == '/')
        size--;
    if (size == 0 || size > 800)
        return fail(ST_BAD_ARGUMENT, "the remote's address is longer than 800 bytes");
    return (*url = strndup(path.text, size)) ? ST_OK : fail_memory();
}

status_t store_scratch(struct slice contents, int *fd) {
    if ((*fd = memfd_create("phonocache-object", MFD_CLOEXEC)) >= 0 && file_write_all(*fd, contents))
        return ST_OK;
    status_t status = fail_errno("cannot make a file in memory");
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return status;
}

status_t store_get(const struct store *store, const char *name, uint64_t offset, uint64_t size, int fd) {
    TRY(downtime_check(store));
    return downtime_observe(store, store->type->get(store, name, offset, size, fd));
}

static status_t read_through(const struct store *store, const char *name, uint64_t offset, uint64_t size,
                             int fd, struct buffer *out) {
    TRY(store_get(store, name, offset, size, fd));
    uint64_t got = (uint64_t)lseek(fd, 0, SEEK_END);
    if (size ? got != size : got > MAX_SMALL_OBJECT)
        return fail(ST_CORRUPT, "its object %s is %s", name, size ? "cut short" : "too large");
    uint8_t *to = buffer_extend(out, got + 1);
    if (!to)
        return fail_memory();
    out->size--;
    return file_read_at(fd, to, got, 0) ? ST_OK : fail_errno("cannot read a file in memory");
}

status_t store_read(const struct store *store, const char *name, uint64_t offset, uint64_t size,
                    struct buffer *out) {
    int fd;
    TRY(store_scratch(NO_SLICE, &fd));
    status_t status = read_through(store, name, offset, size, fd, out);
    close(fd);
    return status;
}

status_t store_write(const struct store *store, const char *name, struct slice contents,
                     bool only_if_absent) {
    int fd;
    TRY(store_scratch(contents, &fd));
    status_t status = (only_if_absent ? store->type->create : store->type->put)(store, name, fd);
    close(fd);
    return status;
}

void store_add_listed(struct buffer *listing, const char *name, uint64_t size, uint64_t modified) {
    struct listed listed = {.size = size, .modified = modified};
    size_t length = strlen(name);
    if (length == 0 || length >= sizeof listed.name || strspn(name, "0123456789abcdef") != length)
        return;
    memcpy(listed.name, name, length);
    buffer_append(listing, &listed, sizeof listed);
}

static int compare_listed(const void *first, const void *second) {
    return strcmp(((const struct listed *)first)->name, ((const struct listed *)second)->name);
}

status_t store_list(const struct store *store, const char *folder, const char *prefix, bool only_first,
                    struct buffer *listing) {
    listing->size = 0;
    TRY(downtime_check(store));
    TRY(downtime_observe(store, store->type->list(store, folder, prefix, only_first, listing)));
    if (listing->size)
        qsort(listing->data, listing->size / sizeof(struct listed), sizeof(struct listed), compare_listed);
    return buffer_status(listing);
}
