#include "names.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

#include "json_fields.h"
#include "parallel.h"
#include "text.h"

/* NULL unless it describes the variant of this id, which so serves as its checksum. */
static json_t *parse(struct slice text, const char *id) {
    json_t *fields = text.size ? json_loadb((const char *)text.data, text.size, 0, NULL) : NULL;
    struct slice name = slice_of_text(field_text(fields, "name"));
    struct identity identity;
    if (identity_check_name(name) == ST_OK) {
        identity_init(&identity, name, slice_of_text(field_text(fields, "config")));
        if (strncmp(remote_id(identity.name, identity.fingerprint).text, id, VARIANT_ID_LENGTH) == 0) {
            field_add(&fields, "fingerprint", json_string(identity.fingerprint));
            return fields;
        }
    }
    json_decref(fields);
    return NULL;
}

struct reading {
    const struct store *store;
    const struct listed *listed;
    json_t **read;
};

static status_t read_one(void *context, size_t index) {
    const struct reading *reading = context;
    const char *id = reading->listed[index].name;
    SCOPED_BUFFER text = {0};
    status_t status = store_read(reading->store, FORMAT(FOLDER_NAMES "/%s", id), 0, 0, &text);
    if (status == ST_OK && !(reading->read[index] = parse(buffer_slice(&text), id)))
        status =
            fail(ST_CORRUPT,
                 "its object " FOLDER_NAMES "/%s is damaged; delete it, and push that dataset again", id);
    return status == ST_MISS ? ST_OK : status;
}

status_t names_list(const struct store *store, const char *prefix, json_t **variants) {
    SCOPED_BUFFER listing = {0};
    *variants = json_array();
    TRY(store_list(store, FOLDER_NAMES, prefix, false, &listing));
    size_t count = listing.size / sizeof(struct listed);
    SCOPED_MEMORY json_t **read = (json_t **)scoped_calloc(count + 1, sizeof(json_t *));
    if (!read || !*variants)
        return fail_memory();
    struct reading reading = {store, (const struct listed *)listing.data, read};
    status_t status = parallel_run((struct parallel){count, PARALLEL_REQUESTS, read_one, .context = &reading},
                                   &store->patience);
    for (size_t i = 0; i < count; i++)
        if (read[i] && json_array_append_new(*variants, read[i]) != 0)
            status = fail_memory();
    return status;
}

json_t *names_recall(const struct remote *remote, const char *prefix) {
    json_t *variants = json_array();
    DIR *home = opendir(remote->store.home);
    for (const struct dirent *entry; home && (entry = readdir(home));) {
        SCOPED_BUFFER text = {0};
        json_t *fields = strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
                                 path_has_suffix(entry->d_name, FORMAT("-%016" PRIx64, remote->scope)) &&
                                 file_read(PATH("%s/%s/" DESCRIPTION_FILE, remote->store.home, entry->d_name),
                                           8 * MIB, &text) == ST_OK
                             ? parse(buffer_slice(&text), entry->d_name)
                             : NULL;
        json_array_append_new(variants, fields);
    }
    if (home)
        closedir(home);
    return variants;
}
