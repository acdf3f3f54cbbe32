#include "hub.h"

#include <stdlib.h>
#include <unistd.h>

#include "downtime.h"
#include "fetched.h"
#include "json_reader.h"
#include "python_program.h"
#include "socket_path.h"
#include "text.h"
#include "variants.h"

static void free_environment(struct buffer *environment) {
    for (size_t at = 0; at < environment->size; at += sizeof(char *))
        free(*(char **)(environment->data + at));
    buffer_fini(environment);
}

/* Takes over the text, which ends the list if it is NULL. */
static void add_variable(struct buffer *environment, char *text) {
    buffer_append(environment, (const void *)&text, sizeof text);
    if (environment->failed)
        free(text);
}

/* The library's threads cannot read the real one, which the program may change at any time. */
static status_t copy_environment(struct hub *hub) {
    bool is_whole = true;
    for (char **variable = environ; is_whole; variable++) {
        bool is_last = !variable || !*variable;
        if (!is_last && strncmp(*variable, "PHONOCACHE_PYTHON=", 18) == 0)
            continue;
        char *copy = strdup(is_last ? PATH("PHONOCACHE_PYTHON=%s", hub->python) : *variable);
        is_whole = copy != NULL;
        add_variable(&hub->environment, copy);
        if (is_last)
            break;
    }
    add_variable(&hub->environment, NULL);
    return is_whole ? buffer_status(&hub->environment) : fail_memory();
}

status_t hub_new(const pc_options *options, struct hub **hub) {
    const char *url = options->remote ? options->remote : secure_getenv("PHONOCACHE_REMOTE");
    if (!url || !*url)
        return ST_OK;
    if (!(*hub = calloc(1, sizeof **hub)) ||
        !((*hub)->python = strdup(options->python_program ? options->python_program : python_find().text)))
        return fail_memory();
    (*hub)->process = process_id();
    TRY(copy_environment(*hub));
    return store_parse(url, &(*hub)->type, &(*hub)->url);
}

void hub_free(struct hub *hub) {
    if (!hub)
        return;
    free_environment(&hub->environment);
    free(hub->url);
    free(hub->python);
    free(hub->home);
    free(hub);
}

/* No dataset has that name, so none is listed. */
static status_t ask_daemon(pc_cache *cache, enum effort effort, json_t **status) {
    struct call call = {.request = {.op = OP_STATUS, .name = slice_of_text("@0")}, .effort = effort};
    TRY(cache_call(cache, &call));
    status_t parsed = json_reader_parse(call_reply(&call)->attachment, status);
    answer_fini(&call.answer);
    return parsed;
}

status_t hub_local_entry(pc_cache *cache, const struct identity *identity, json_t **entry) {
    json_auto_t *entries = NULL;
    *entry = NULL;
    TRY(variants_describe(cache, identity->name, identity->fingerprint, false, &entries));
    *entry = json_incref(json_array_get(entries, 0));
    return ST_OK;
}

static status_t measure(void *context, struct room *room) {
    json_t *status;
    TRY(ask_daemon(context, EFFORT_BRIEF, &status));
    const json_t *idle = json_object_get(json_object_get(status, "settings"), "evict-after");
    *room = (struct room){field_number(status, "max_size"), field_number(status, "file_bytes"),
                          field_number(status, "min_free"), idle ? field_number(idle, "value") : UINT32_MAX};
    json_decref(status);
    return ST_OK;
}

/* Beside the daemon's data if that is this user's, and else in this user's own directory. */
static status_t find_home(pc_cache *cache, enum effort effort, struct home *home) {
    json_t *status;
    TRY(ask_daemon(cache, effort, &status));
    struct path directory =
        path_format("%s", cache->endpoint.directory ? cache->endpoint.directory : field_text(status, "dir"));
    json_decref(status);
    struct stat data;
    home->scope = checksum_64(slice_of_text(cache->hub->url), 0);
    if (stat(PATH("%s/" DIRECTORY_DATA, directory.text), &data) != 0 || data.st_uid != geteuid() ||
        access(directory.text, W_OK) != 0) {
        TRY(endpoint_user_directory(&directory));
        home->scope = checksum_64(slice_of_text(cache->endpoint.socket), home->scope);
    }
    home->path = path_format("%s/" DIRECTORY_FETCHED, directory.text);
    return directory_create(home->path.text, 0700);
}

status_t hub_reach(pc_cache *cache, enum effort effort, struct remote *remote) {
    struct hub *hub = cache->hub;
    if (!hub)
        return fail(ST_BAD_ARGUMENT, "no remote is set; give --remote or remote=, or set PHONOCACHE_REMOTE");
    if (!hub->home) {
        struct home *home = malloc(sizeof *home);
        status_t status = home ? find_home(cache, effort, home) : fail_memory();
        if (status != ST_OK || !atomic_compare_exchange_strong(&hub->home, &(struct home *){NULL}, home))
            free(home);
        TRY(status);
    }
    *remote = (struct remote){.store = {.type = hub->type,
                                        .url = hub->url,
                                        .home = hub->home->path.text,
                                        .python = hub->python,
                                        .environment = (char *const *)hub->environment.data},
                              measure,
                              cache};
    hub_set_effort(cache, effort, remote);
    return atomic_exchange(&hub->has_probed, true) ? ST_OK : downtime_probe(remote->store);
}

void hub_set_effort(const pc_cache *cache, enum effort effort, struct remote *remote) {
    remote->store.patience = cache_patience(cache, effort);
    remote->store.gives_way = effort != EFFORT_PERSIST;
}

status_t hub_tolerate(pc_cache *cache, status_t status) {
    if (status != ST_OK && status != ST_INTERRUPTED && !atomic_exchange(&cache->hub->warned, true))
        cache_log(cache, "going on with what this node has: %s", failure_text());
    return status == ST_INTERRUPTED ? status : ST_OK;
}

bool hub_lacks_remote(const struct store *store) {
    struct buffer listing = {0};
    bool is_absent = store_list(store, FOLDER_NAMES, "", true, &listing) == ST_OK && !listing.size;
    buffer_fini(&listing);
    return is_absent;
}

void hub_tell_if_absent(pc_cache *cache, const struct store *store) {
    if (cache->hub->process == process_id() && !atomic_exchange(&cache->hub->has_told_absence, true) &&
        hub_lacks_remote(store))
        cache_log(cache, "the remote %s does not exist yet, or is mistyped or not mounted",
                  QUOTE_TEXT(store->url));
}
