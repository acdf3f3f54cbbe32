/* Making and freeing a cache. */
#include <stdlib.h>

#include "public.h"
#include "remote_client.h"

enum { DEFAULT_TIMEOUT_MS = 30000 };

pc_status pc_cache_new(const pc_options *options, pc_cache **cache) {
    *cache = NULL;
    pc_options ours;
    TRY(options_copy(&ours, sizeof ours, options));
    if (!(ours.timeout >= 0))
        return fail(ST_BAD_ARGUMENT, "the timeout must be a positive number of seconds");
    pc_cache *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory();
    made->log = ours.log;
    made->patience =
        (struct patience){.limit_ms = ours.timeout ? milliseconds(ours.timeout) : DEFAULT_TIMEOUT_MS,
                          .interrupted = ours.interrupted,
                          .context = ours.context};
    made->direct = !ours.no_direct;
    status_t status = endpoint_init(&made->endpoint, &ours);
    if (status == ST_OK)
        status = remote_client_new(&ours, &made->remote_client);
    if (status == ST_OK)
        *cache = made;
    else
        pc_cache_free(made);
    return status;
}

void pc_cache_free(pc_cache *cache) {
    if (!cache)
        return;
    pc_dataset_free(cache->file_digests);
    owned_free_all(&cache->pieces);
    remote_client_free(cache->remote_client);
    outage_fini(&cache->outage);
    cache_close_idle(cache);
    endpoint_fini(&cache->endpoint);
    free(cache);
}

const char *pc_cache_socket(const pc_cache *cache) {
    return cache->endpoint.socket;
}

const char *pc_cache_directory(const pc_cache *cache) {
    return cache->endpoint.directory;
}

const char *pc_cache_remote(const pc_cache *cache) {
    return cache->remote_client ? cache->remote_client->url : NULL;
}
