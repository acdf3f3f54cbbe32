#include "upgrade.h"

#include <unistd.h>

#include "base_calls.h"
#include "daemon_calls.h"

#define STATE_FILE "slate"

static const char *const queues[] = {"outbox", "outbox.taken"};

struct old_state {
    struct base base; /* an even version is none */
    uint64_t pushed;  /* a digest of the variant when all of it was last published */
};

bool upgrade_has_results(const char *folder) {
    struct stat found;
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        if (stat(PATH("%s/%s", folder, queues[i]), &found) == 0 && found.st_size)
            return true;
    return false;
}

static status_t tell_daemon(pc_dataset *local, const char *folder, const struct old_state *old,
                            const json_t *entry) {
    uint64_t state[] = {field_number(entry, "first_generation"), field_number(entry, "revision"),
                        field_number(entry, "records")};
    bool has_puts = json_is_true(json_object_get(entry, "precious")) &&
                    old->pushed != checksum_64(slice_of(state, sizeof state), 0);
    TRY(base_mark_all(local,
                      has_puts                      ? MARK_PUT
                      : upgrade_has_results(folder) ? MARK_RESULT
                                                    : MARK_NONE,
                      false));
    return old->base.version % 2 ? base_move(local, old->base, (struct message){0}) : ST_OK;
}

status_t upgrade_entry(struct tracker *tracker, json_t **entry) {
    const char *folder = tracker->remote.folder;
    SCOPED_BUFFER file = {0};
    TRY(variant_local_entry(tracker->cache, &tracker->remote.identity, entry));
    if (!field_number(*entry, "release") || field_number(*entry, "base") ||
        file_read(PATH("%s/" STATE_FILE, folder), MIB, &file) != ST_OK ||
        file.size < sizeof(struct old_state))
        return ST_OK;
    SCOPED_DATASET *local = NULL;
    TRY(tracker_local_handle(tracker, &(struct base){0}, &local));
    status_t status = tell_daemon(local, folder, (const struct old_state *)file.data, *entry);
    if (status == ST_OK) {
        for (size_t i = 0; i < COUNT_OF(queues); i++)
            unlink(PATH("%s/%s", folder, queues[i]));
        unlink(PATH("%s/" STATE_FILE, folder));
    }
    TRY(status == ST_DENIED || status == ST_BUSY || status == ST_FULL ? ST_OK : status);
    json_decref(*entry);
    return variant_local_entry(tracker->cache, &tracker->remote.identity, entry);
}
