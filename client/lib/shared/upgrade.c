#include "upgrade.h"

#include <unistd.h>

#include "catch_up.h"
#include "unpublished.h"

static const char *const queues[] = {"outbox", "outbox.taken"};

struct slate {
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

static status_t tell_daemon(pc_dataset *local, const char *folder, const struct slate *slate,
                            const json_t *entry) {
    uint64_t state[] = {field_number(entry, "first_generation"), field_number(entry, "revision"),
                        field_number(entry, "records")};
    bool has_puts = json_is_true(json_object_get(entry, "precious")) &&
                    slate->pushed != checksum_64(slice_of(state, sizeof state), 0);
    TRY(unpublished_mark(local,
                         has_puts                      ? MARK_PUT
                         : upgrade_has_results(folder) ? MARK_RESULT
                                                       : MARK_NONE,
                         false));
    return slate->base.version % 2 ? catch_up_rebase(local, slate->base, (struct message){0}) : ST_OK;
}

status_t upgrade_entry(struct link *link, json_t **entry) {
    const char *folder = link->remote.folder;
    struct buffer file = {0};
    struct slate slate;
    TRY(hub_local_entry(link->cache, &link->remote.identity, entry));
    bool is_old = field_number(*entry, "release") && !field_number(*entry, "base") &&
                  file_read(PATH("%s/slate", folder), MIB, &file) == ST_OK && file.size >= sizeof slate;
    if (is_old)
        memcpy(&slate, file.data, sizeof slate);
    buffer_fini(&file);
    if (!is_old)
        return ST_OK;
    pc_dataset *local;
    TRY(link_local_handle(link, &(struct base){0}, &local));
    status_t status = tell_daemon(local, folder, &slate, *entry);
    pc_dataset_free(local);
    TRY(status == ST_DENIED || status == ST_BUSY || status == ST_FULL ? ST_OK : status);
    for (size_t i = 0; i < COUNT_OF(queues) && status == ST_OK; i++)
        unlink(PATH("%s/%s", folder, queues[i]));
    if (status == ST_OK)
        unlink(PATH("%s/slate", folder));
    json_decref(*entry);
    return hub_local_entry(link->cache, &link->remote.identity, entry);
}
