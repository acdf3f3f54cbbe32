#include "daemon_view.h"

#include <stdlib.h>

status_t view_status(pc_cache *cache, json_t **status) {
    char *text;
    TRY(pc_cache_ping(cache));
    TRY(pc_cache_status(cache, &text));
    *status = json_loads(text, JSON_ALLOW_NUL, NULL);
    free(text);
    return *status ? ST_OK : fail(ST_PROTOCOL, "the daemon's status is not JSON");
}

status_t view_dataset(pc_cache *cache, const char *name, pc_dataset **dataset) {
    TRY(pc_dataset_new(cache, name, NULL, dataset));
    status_t status = pc_dataset_attach(*dataset);
    if (status != ST_OK) {
        pc_dataset_free(*dataset);
        *dataset = NULL;
    }
    return status;
}
