#include "store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "bounds.h"
#include "checksum.h"
#include "files.h"
#include "object.h"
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

/* ---- Outages. All of a node's processes pay one deadline between them for a store that is down. ---- */

enum { FIRST_OUTAGE_SECONDS = 30, LONGEST_OUTAGE_SECONDS = 300, PROBE_MS = 1000 };

/* The file holds the cause, and its mtime says when to try again. */
static struct path outage_path(const struct store *store) {
    return path_format("%s/down-%016" PRIx64, store->home, checksum_64(slice_of_text(store->url), 0));
}

static status_t check_outage(const struct store *store) {
    struct path path = outage_path(store);
    struct stat found;
    time_t now = time(NULL);
    if (stat(path.text, &found) != 0 || found.st_mtime <= now ||
        found.st_mtime > now + LONGEST_OUTAGE_SECONDS)
        return ST_OK;
    SCOPED_BUFFER cause = {0};
    failure_set("%s", file_read(path.text, FAILURE_TEXT_SIZE, &cause) == ST_OK ? buffer_text(&cause)
                                                                               : "it is down");
    return ST_UNAVAILABLE;
}

static void begin_outage(const struct store *store) {
    struct failure cause;
    failure_save(&cause, ST_UNAVAILABLE);
    SCOPED_FD fd = check_outage(store) == ST_OK
                       ? open(outage_path(store).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)
                       : -1;
    struct stat last;
    if (fd >= 0 && fstat(fd, &last) == 0 && ftruncate(fd, 0) == 0 &&
        file_write_all(fd, slice_of_text(cause.text))) {
        time_t lasted = last.st_mtime > last.st_ctime ? last.st_mtime - last.st_ctime : 0;
        time_t until = time(NULL) + (time_t)smaller(larger(2 * (size_t)lasted, FIRST_OUTAGE_SECONDS),
                                                    LONGEST_OUTAGE_SECONDS);
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = until}});
    }
    failure_set("%s", cause.text);
}

/* ST_UNAVAILABLE, with the first cause, if the store gives way and has failed a short while ago. */
static status_t give_way_to_outage(const struct store *store) {
    return store->gives_way ? check_outage(store) : ST_OK;
}

/* Takes note of a read's outcome, which comes back. */
static status_t note_outcome(const struct store *store, status_t status) {
    if (status == ST_UNAVAILABLE || status == ST_DENIED || status == ST_UNSUPPORTED)
        begin_outage(store);
    else if (status == ST_OK)
        unlink(outage_path(store).text);
    return status;
}

/* ---- Objects ---- */

status_t store_get(const struct store *store, const char *name, uint64_t offset, uint64_t size, int fd) {
    TRY(give_way_to_outage(store));
    return note_outcome(store, store->type->get(store, name, offset, size, fd));
}

status_t store_read(const struct store *store, const char *name, uint64_t offset, uint64_t size,
                    struct buffer *out) {
    SCOPED_FD fd = -1;
    TRY(store_scratch(NO_SLICE, &fd));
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

status_t store_write(const struct store *store, const char *name, struct slice contents,
                     bool only_if_absent) {
    SCOPED_FD fd = -1;
    TRY(store_scratch(contents, &fd));
    return (only_if_absent ? store->type->create : store->type->put)(store, name, fd);
}

static int compare_listed(const void *first, const void *second) {
    return strcmp(((const struct listed *)first)->name, ((const struct listed *)second)->name);
}

status_t store_list(const struct store *store, const char *folder, const char *prefix, bool only_first,
                    struct buffer *listing) {
    listing->size = 0;
    TRY(give_way_to_outage(store));
    TRY(note_outcome(store, store->type->list(store, folder, prefix, only_first, listing)));
    if (listing->size)
        qsort(listing->data, listing->size / sizeof(struct listed), sizeof(struct listed), compare_listed);
    return buffer_status(listing);
}

status_t store_probe(struct store store) {
    if (check_outage(&store) == ST_OK)
        return ST_OK;
    SCOPED_BUFFER listing = {0};
    store.gives_way = false;
    store.patience.limit_ms = smaller(store.patience.limit_ms, PROBE_MS);
    status_t status = store_list(&store, FOLDER_INCOMING, "", true, &listing);
    return status == ST_INTERRUPTED ? status : ST_OK;
}
