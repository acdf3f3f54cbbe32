#include "remote_client.h"

#include <stdlib.h>
#include <unistd.h>

#include "fetched.h"
#include "json_reader.h"
#include "python_program.h"
#include "sharing.h"
#include "socket_path.h"
#include "text.h"

/* The library's threads cannot read the real one, which the program may change at any time. */
static status_t copy_environment(struct remote_client *client) {
    struct buffer *texts = &client->variables;
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "PHONOCACHE_PYTHON=", 18) != 0)
            buffer_append(texts, *variable, strlen(*variable) + 1);
    buffer_printf(texts, "PHONOCACHE_PYTHON=%s", client->python);
    buffer_append(texts, "", 1);
    TRY(buffer_status(texts));
    for (char *at = (char *)texts->data; at < (char *)texts->data + texts->size; at += strlen(at) + 1)
        buffer_append(&client->environment, (const void *)&at, sizeof at);
    buffer_append(&client->environment, (const void *)&(char *){NULL}, sizeof(char *));
    return buffer_status(&client->environment);
}

status_t remote_client_new(const pc_options *options, struct remote_client **client) {
    const char *url = options->remote ? options->remote : secure_getenv("PHONOCACHE_REMOTE");
    if (!url || !*url)
        return ST_OK;
    if (!(*client = calloc(1, sizeof **client)) ||
        !((*client)->python = strdup(options->python_program ? options->python_program : python_find().text)))
        return fail_memory();
    (*client)->process = process_id();
    TRY(copy_environment(*client));
    return store_parse(url, &(*client)->type, &(*client)->url);
}

void remote_client_free(struct remote_client *client) {
    if (!client)
        return;
    owned_free_all(&client->trackers);
    buffer_fini(&client->variables);
    buffer_fini(&client->environment);
    free(client->url);
    free(client->python);
    free(client->home);
    free(client);
}

/* No dataset has that name, so none is listed. */
static status_t ask_daemon(pc_cache *cache, enum effort effort, json_t **status) {
    SCOPED_CALL call = {.request = {.op = OP_STATUS, .name = slice_of_text("@0")}, .effort = effort};
    TRY(cache_call(cache, &call));
    return json_reader_parse(call_reply(&call)->attachment, status);
}

static status_t measure(void *context, struct room *room) {
    json_auto_t *status = NULL;
    TRY(ask_daemon(context, EFFORT_BRIEF, &status));
    const json_t *idle = json_object_get(json_object_get(status, "settings"), "evict-after");
    *room = (struct room){field_number(status, "max_size"), field_number(status, "file_bytes"),
                          field_number(status, "min_free"), idle ? field_number(idle, "value") : UINT32_MAX};
    return ST_OK;
}

/* Beside the daemon's data if that is this user's, and else in this user's own directory. */
static status_t find_home(pc_cache *cache, enum effort effort, struct home *home) {
    json_auto_t *status = NULL;
    TRY(ask_daemon(cache, effort, &status));
    struct path directory =
        path_format("%s", cache->endpoint.directory ? cache->endpoint.directory : field_text(status, "dir"));
    struct stat data;
    home->scope = checksum_64(slice_of_text(cache->remote_client->url), 0);
    if (stat(PATH("%s/" DIRECTORY_DATA, directory.text), &data) != 0 || data.st_uid != geteuid() ||
        access(directory.text, W_OK) != 0) {
        TRY(endpoint_user_directory(&directory));
        home->scope = checksum_64(slice_of_text(cache->endpoint.socket), home->scope);
    }
    home->path = path_format("%s/" DIRECTORY_FETCHED, directory.text);
    return directory_create(home->path.text, 0700);
}

status_t remote_client_reach(pc_cache *cache, enum effort effort, struct remote *remote) {
    struct remote_client *client = cache->remote_client;
    if (!client)
        return fail(ST_BAD_ARGUMENT, "no remote is set; give --remote or remote=, or set PHONOCACHE_REMOTE");
    if (!client->home) {
        struct home *home = malloc(sizeof *home);
        status_t status = home ? find_home(cache, effort, home) : fail_memory();
        if (status != ST_OK || !atomic_compare_exchange_strong(&client->home, &(struct home *){NULL}, home))
            free(home);
        TRY(status);
    }
    *remote = (struct remote){.store = {.type = client->type,
                                        .url = client->url,
                                        .home = client->home->path.text,
                                        .python = client->python,
                                        .environment = (char *const *)client->environment.data},
                              measure,
                              cache,
                              client->home->scope};
    remote_client_set_effort(cache, effort, remote);
    return atomic_exchange(&client->has_probed, true) ? ST_OK : store_probe(remote->store);
}

void remote_client_set_effort(const pc_cache *cache, enum effort effort, struct remote *remote) {
    remote->store.patience = cache_patience(cache, effort);
    remote->store.gives_way = effort != EFFORT_PERSIST;
}

status_t remote_client_tolerate(pc_cache *cache, status_t status) {
    if (status != ST_OK && status != ST_INTERRUPTED && !atomic_exchange(&cache->remote_client->warned, true))
        cache_log(cache, "going on with what this node has: %s", failure_text());
    return status == ST_INTERRUPTED ? status : ST_OK;
}

void sharing_require(pc_cache *cache) {
    atomic_store(&cache->remote_client->warned, true);
}

bool remote_is_absent(const struct store *store) {
    SCOPED_BUFFER listing = {0};
    return store_list(store, FOLDER_NAMES, "", true, &listing) == ST_OK && !listing.size;
}

void remote_client_tell_if_absent(pc_cache *cache, const struct store *store) {
    if (cache->remote_client->process == process_id() &&
        !atomic_exchange(&cache->remote_client->has_told_absence, true) && remote_is_absent(store))
        cache_log(cache, "the remote %s does not exist yet, or is mistyped or not mounted",
                  QUOTE_TEXT(store->url));
}
