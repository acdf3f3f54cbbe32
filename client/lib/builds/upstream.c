#include "upstream.h"

#include <stdlib.h>

#include "attach.h"
#include "builds.h"
#include "json_fields.h"
#include "text.h"

#define BEFORE_TAG "\x1f"

struct upstream {
    struct owned owned;
    pc_cache *other_cache; /* or NULL */
    pc_dataset *dataset;
    _Atomic bool is_outdated; /* it was asked for by its name alone, which has another variant now */
    bool is_pinned;
    size_t name_size;
    char name[]; /* the first two parts, each with its NUL */
};

static bool split(struct slice name, struct slice *dataset, struct slice *key) {
    const uint8_t *first = name.size ? memchr(name.data, '\0', name.size) : NULL;
    const uint8_t *second =
        first ? memchr(first + 1, '\0', name.size - (size_t)(first + 1 - name.data)) : NULL;
    *dataset = slice_of(name.data, second ? (size_t)(second + 1 - name.data) : 0);
    *key = slice_after(name, dataset->size);
    return second != NULL;
}

static const char *address_in(const char *name) {
    return name + strlen(name) + 1;
}

/* Without the tag and the mark. */
static struct formatted plain_address(const char *name, bool *is_marked) {
    const char *address = address_in(name);
    size_t size = strcspn(address, BEFORE_TAG);
    if ((*is_marked = memchr(address, '@', size) && address[size - 1] == '!'))
        size -= 1 + (address[size - 2] == '@');
    return text_format("%.*s", (int)size, address);
}

static void upstream_free(void *item) {
    struct upstream *upstream = item;
    /* That is its reader's. */
    if (upstream->dataset)
        upstream->dataset->builds.project = NULL;
    pc_dataset_free(upstream->dataset);
    pc_cache_free(upstream->other_cache);
    free(upstream);
}

/* Another cache is reached by its socket, so that no trace can start a daemon or create a directory. */
static status_t open_dataset(struct upstream *made, pc_cache *cache) {
    if (made->name[0])
        TRY(pc_cache_new(&(pc_options){.size = sizeof(pc_options), .socket_path = made->name, .remote = ""},
                         &made->other_cache));
    const char *tag = strstr(address_in(made->name), BEFORE_TAG);
    TRY(dataset_new(made->name[0] ? made->other_cache : cache,
                    plain_address(made->name, &made->is_pinned).text, NULL, tag ? tag + 1 : NULL,
                    &made->dataset));
    pc_dataset_hurry(made->dataset);
    made->dataset->builds.is_pinned = made->dataset->builds.is_ignored = made->dataset->options.unchecked =
        false;
    return ST_OK;
}

static status_t find(owned_list *list, pc_cache *cache, const struct trace_entry *entry,
                     struct upstream **found, struct slice *key) {
    struct slice name;
    if (!split(entry->name, &name, key))
        return fail(ST_CORRUPT, "a trace names no dataset");
    for (*found = (struct upstream *)*list; *found; *found = (struct upstream *)(*found)->owned.next)
        if (!(*found)->is_outdated && slice_equal(name, slice_of((*found)->name, (*found)->name_size)))
            return ST_OK;
    struct upstream *made = calloc(1, sizeof *made + name.size);
    if (!made)
        return fail_memory();
    made->name_size = name.size;
    slice_copy((uint8_t *)made->name, name);
    status_t status = open_dataset(made, cache);
    if (status != ST_OK) {
        upstream_free(made);
        return status;
    }
    owned_add(list, &made->owned, upstream_free);
    *found = made;
    return ST_OK;
}

/* A dataset that was dropped is like a file that is gone, unless another variant has taken its place. */
static status_t judge_absence(struct upstream *upstream, bool has_no_variant) {
    json_auto_t *entries = NULL;
    TRY(variants_list(upstream->dataset->cache, upstream->dataset->name, false, &entries));
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (field_number(json_array_get(entries, i), "records")) {
            upstream->is_outdated = has_no_variant && !upstream->dataset->prefix[0];
            return ST_OK;
        }
    return ST_MISS;
}

status_t upstream_open(owned_list *list, pc_cache *cache, const struct trace_entry *entry,
                       const pc_dataset *reader, struct upstream_place *place) {
    struct upstream *upstream;
    TRY(find(list, cache, entry, &upstream, &place->key));
    struct dataset_builds *builds = &upstream->dataset->builds;
    builds->project = reader ? reader->builds.project : NULL;
    builds->since = reader ? reader->builds.since : UINT64_MAX;
    place->dataset = upstream->dataset;
    place->is_pinned = upstream->is_pinned;
    return ST_OK;
}

status_t upstream_digest(owned_list *list, pc_cache *cache, const struct trace_entry *entry,
                         uint64_t *digest) {
    struct slice key;
    struct upstream *upstream;
    TRY(find(list, cache, entry, &upstream, &key));
    /* The build may have been run again since. */
    upstream->dataset->builds.tagged = NULL;
    status_t status = !key.size ? dataset_digest(upstream->dataset, digest)
                                : dataset_value_digests(upstream->dataset,
                                                        &(pc_query){.key = bytes_of_slice(key)}, 1, digest);
    TRY(status == ST_NO_DATASET ? ST_OK : status);
    bool is_absent = !*digest && (entry->digest || status == ST_NO_DATASET);
    status_t absence =
        is_absent ? judge_absence(upstream, status == ST_NO_DATASET && upstream->dataset->attached) : ST_OK;
    if (upstream->is_outdated)
        return fail(ST_BUSY, "the name has another variant now");
    /* Code that asks for a key, or goes through the keys, gives another value without them. */
    return absence == ST_MISS && (entry->kind != TRACE_RECORD || !entry->digest) ? ST_OK : absence;
}

void upstream_describe(const struct trace_entry *entry, struct buffer *out) {
    struct slice name;
    struct slice key;
    if (split(entry->name, &name, &key))
        buffer_printf(out, "%s%s%s", key.size ? QUOTE(key) : "", key.size ? " of " : "",
                      QUOTE_TEXT(plain_address((const char *)name.data, &(bool){0}).text));
}

status_t upstream_find_latest(pc_dataset *dataset, struct latest *latest) {
    *latest = (struct latest){0};
    json_auto_t *entries = NULL;
    TRY(dataset_attach(dataset, EFFORT_OPTIONAL));
    TRY(variants_list(dataset->cache, dataset->name, false, &entries));
    json_auto_t *own = json_loads(dataset->config, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *config = json_object_get(entry, "config");
        const char *fingerprint = field_text(entry, "fingerprint");
        if (builds_last_start(entry, true) > latest->started && builds_have_same_role(own, config))
            *latest = (struct latest){strtoull(fingerprint, NULL, 16), builds_last_start(entry, true),
                                      strcmp(fingerprint, dataset->identity.fingerprint) == 0};
    }
    return latest->started ? ST_OK : ST_MISS;
}

status_t builds_latest(pc_cache *cache, struct slice upstream, uint64_t *fingerprint) {
    SCOPED(owned_free_all) owned_list list = NULL;
    struct upstream_place place;
    struct latest latest = {0};
    status_t status = upstream_open(&list, cache, &(struct trace_entry){.name = upstream}, NULL, &place);
    if (status == ST_OK)
        status = upstream_find_latest(place.dataset, &latest);
    *fingerprint = latest.fingerprint;
    return status == ST_INTERRUPTED ? status : ST_OK;
}
