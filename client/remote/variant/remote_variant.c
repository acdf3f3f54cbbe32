#include "remote_variant.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fetched.h"
#include "json_fields.h"
#include "text.h"

struct variant_id remote_id(const char *name, const char *fingerprint) {
    struct variant_id id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64 "%s", checksum_64(slice_of_text(name), 0), fingerprint);
    return id;
}

static status_t map_counts(struct remote *remote) {
    struct path path = path_format("%s/counts", remote->folder);
    SCOPED_FD fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    void *mapped = fd >= 0 && (errno = posix_fallocate(fd, 0, sizeof *remote->counts)) == 0
                       ? mmap(NULL, sizeof *remote->counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    if (mapped == MAP_FAILED)
        return fail_errno("cannot create %s", QUOTE_TEXT(path.text));
    remote->counts = mapped;
    return ST_OK;
}

/* Gives its folder. */
static struct path identify(struct remote *remote, const char *name, const char *config) {
    identity_init(&remote->identity, slice_of_text(name), slice_of_text(config));
    memcpy(remote->id, remote_id(name, remote->identity.fingerprint).text, sizeof remote->id);
    return path_format("%s/%s-%016" PRIx64, remote->store.home, remote->id, remote->scope);
}

struct remote remote_of_listed(struct remote remote, const json_t *variant, struct path *folder) {
    *folder = identify(&remote, field_text(variant, "name"), field_text(variant, "config"));
    remote.folder = folder->text;
    return remote;
}

status_t remote_init(struct remote *remote, const char *name, const char *config) {
    remote->config = strdup(config);
    remote->folder = strdup(identify(remote, name, config).text);
    if (!remote->config || !remote->folder)
        return fail_memory();
    TRY(directory_create(PATH("%s/" FETCHED_OBJECTS, remote->folder), 0700));
    SCOPED_BUFFER description = {0};
    TRY(remote_describe(remote, &description));
    if (access(PATH("%s/" DESCRIPTION_FILE, remote->folder), F_OK) != 0)
        TRY(remote_save(remote, DESCRIPTION_FILE, buffer_slice(&description)));
    return map_counts(remote);
}

void remote_fini(struct remote *remote) {
    if (remote->counts)
        munmap(remote->counts, sizeof *remote->counts);
    free(remote->config);
    free(remote->folder);
}

status_t remote_describe(const struct remote *remote, struct buffer *out) {
    json_t *fields = json_pack("{s:s, s:s}", "name", remote->identity.name, "config", remote->config);
    char *text = json_dumps(fields, JSON_COMPACT);
    json_decref(fields);
    if (!text)
        return fail_memory();
    buffer_append_text(out, text);
    free(text);
    return buffer_status(out);
}

status_t remote_save(const struct remote *remote, const char *name, struct slice contents) {
    struct path path = path_format("%s/%s", remote->folder, name);
    struct path temporary = path_format("%s.%016" PRIx64, path.text, object_new_tag());
    TRY(directory_create(remote->folder, 0700));
    SCOPED_FD fd = open(temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && file_write_all(fd, contents) && rename(temporary.text, path.text) == 0)
        return ST_OK;
    status_t status = fail_errno("cannot write %s", QUOTE_TEXT(path.text));
    unlink(temporary.text);
    return status;
}

struct object_name remote_object_name(const struct remote *remote, struct object object) {
    struct object_name name;
    snprintf(name.text, sizeof name.text, FOLDER_DATA "/%s/%016" PRIx64, remote->id, object.tag);
    return name;
}

status_t remote_blame(const struct store *store, status_t status) {
    return status == ST_OK || status == ST_INTERRUPTED
               ? status
               : fail(status, "the remote %s: %s", QUOTE_TEXT(store->url), failure_text());
}
