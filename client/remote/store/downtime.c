#include "downtime.h"

#include <fcntl.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "checksum.h"
#include "files.h"
#include "object.h"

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
    struct buffer cause = {0};
    failure_set("%s", file_read(path.text, FAILURE_TEXT_SIZE, &cause) == ST_OK ? buffer_text(&cause)
                                                                               : "it is down");
    buffer_fini(&cause);
    return ST_UNAVAILABLE;
}

static void begin_outage(const struct store *store) {
    struct failure cause;
    failure_save(&cause, ST_UNAVAILABLE);
    int fd = check_outage(store) == ST_OK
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
    if (fd >= 0)
        close(fd);
    failure_set("%s", cause.text);
}

status_t downtime_check(const struct store *store) {
    return store->gives_way ? check_outage(store) : ST_OK;
}

status_t downtime_observe(const struct store *store, status_t status) {
    if (status == ST_UNAVAILABLE || status == ST_DENIED || status == ST_UNSUPPORTED)
        begin_outage(store);
    else if (status == ST_OK)
        unlink(outage_path(store).text);
    return status;
}

status_t downtime_probe(struct store store) {
    if (check_outage(&store) == ST_OK)
        return ST_OK;
    struct buffer listing = {0};
    store.gives_way = false;
    store.patience.limit_ms = smaller(store.patience.limit_ms, PROBE_MS);
    status_t status = store_list(&store, FOLDER_INCOMING, "", true, &listing);
    buffer_fini(&listing);
    return status == ST_INTERRUPTED ? status : ST_OK;
}
