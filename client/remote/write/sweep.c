/* Deletes what no job can need any more. */
#include <inttypes.h>
#include <stdlib.h>

#include "build_heads.h"
#include "collect.h"
#include "commit_log.h"
#include "parallel.h"
#include "text.h"

struct sweep {
    const struct store *store;
    const char *folder;
    struct buffer objects; /* each a listed */
    json_t *named;         /* a set */
};

static bool is_named(const struct sweep *sweep, struct object object) {
    return json_object_get(sweep->named, FORMAT("%016" PRIx64, object.tag)) != NULL;
}

static status_t name(struct sweep *sweep, struct object object) {
    return json_object_set_new(sweep->named, FORMAT("%016" PRIx64, object.tag), json_true()) == 0
               ? ST_OK
               : fail_memory();
}

static status_t name_segments(struct sweep *sweep, const struct remote *remote, struct edition *edition) {
    for (size_t i = 0; i < edition->commit.segment_count; i++) {
        const struct segment *segment;
        if (is_named(sweep, edition->commit.segments[i].object))
            continue;
        TRY(name(sweep, edition->commit.segments[i].object));
        TRY(edition_segment(remote, edition, i, &segment));
        for (size_t k = 0; k < (size_t)1 << segment->bits; k++)
            TRY(name(sweep, segment->pieces[k]));
        for (size_t k = 0; k < segment->shard_count; k++)
            TRY(name(sweep, segment->shards[k].object));
    }
    return ST_OK;
}

static status_t name_pieces(struct sweep *sweep, const json_t *evidence) {
    json_auto_t *names = heads_pieces(evidence);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        TRY(name(sweep, (struct object){.tag = piece_name_read(json_object_iter_key(at)).digest}));
    return names ? ST_OK : fail_memory();
}

/* A node that comes back after months needs each list of outdated records since the version began. */
static status_t name_outdated(void *context, const struct commit *commit) {
    return name(context, commit->outdated);
}

static bool is_there(const struct sweep *sweep, const struct edition *edition) {
    const struct listed *objects = (const struct listed *)sweep->objects.data;
    for (size_t i = 0; i < edition->commit.segment_count; i++) {
        struct formatted wanted = text_format("%016" PRIx64, edition->commit.segments[i].object.tag);
        if (!sweep->objects.size || !bsearch(wanted.text, objects, sweep->objects.size / sizeof *objects,
                                             sizeof *objects, (int (*)(const void *, const void *))strcmp))
            return false;
    }
    return true;
}

/* A commit counts until the next one is made. */
static status_t name_recent(struct sweep *sweep, const struct remote *remote, const struct buffer *log,
                            uint64_t before) {
    const struct listed *commits = (const struct listed *)log->data;
    uint64_t version = 0;
    for (size_t i = 0; i < log->size / sizeof *commits && (i == 0 || commits[i - 1].modified >= before);
         i++) {
        struct edition *edition;
        TRY(log_read(remote, log_number_of(&commits[i]), &edition));
        status_t status = name_pieces(sweep, edition->commit.evidence);
        if (status == ST_OK)
            status = name_segments(sweep, remote, edition);
        if (status == ST_OK && edition->commit.version != version)
            status = log_visit_changes(remote, &edition->commit, 0, name_outdated, sweep);
        /* An earlier sweep, with a shorter age, has taken this one's indexes. */
        bool is_gone = status == ST_CORRUPT && i && !is_there(sweep, edition);
        version = edition->commit.version;
        edition_release(edition);
        TRY(is_gone ? ST_OK : status);
    }
    return ST_OK;
}

static status_t delete_one(void *context, size_t index) {
    const struct sweep *sweep = context;
    const struct listed *object = (const struct listed *)sweep->objects.data + index;
    return sweep->store->type->delete(sweep->store, FORMAT("%s/%s", sweep->folder, object->name));
}

static status_t delete_others(struct sweep *sweep, uint64_t before, bool is_dry,
                              struct collected *collected) {
    struct listed *objects = (struct listed *)sweep->objects.data;
    size_t count = 0;
    for (size_t i = 0; i < sweep->objects.size / sizeof *objects; i++) {
        if (objects[i].modified >= before || json_object_get(sweep->named, objects[i].name))
            continue;
        collected->objects++;
        collected->bytes += objects[i].size;
        objects[count++] = objects[i];
    }
    return parallel_run(
        (struct parallel){is_dry ? 0 : count, PARALLEL_REQUESTS, delete_one, .context = sweep},
        &sweep->store->patience);
}

status_t collect_unnamed(const struct remote *remote, uint64_t before, bool is_dry,
                         struct collected *collected) {
    struct formatted folder = text_format(FOLDER_DATA "/%s", remote->id);
    struct sweep sweep = {&remote->store, folder.text, .named = json_object()};
    struct buffer log = {0};
    /* In this order, no commit that is made meanwhile names an old object that the log here does not. */
    status_t status = store_list(&remote->store, folder.text, "", false, &sweep.objects);
    if (status == ST_OK)
        status = store_list(&remote->store, FORMAT(FOLDER_LOG "/%s", remote->id), "", false, &log);
    if (status == ST_OK)
        status = name_recent(&sweep, remote, &log, before);
    if (status == ST_OK)
        status = delete_others(&sweep, before, is_dry, collected);
    buffer_fini(&log);
    buffer_fini(&sweep.objects);
    json_decref(sweep.named);
    return status;
}

status_t collect_incoming(const struct store *store, uint64_t before, bool is_dry,
                          struct collected *collected) {
    struct sweep sweep = {.store = store, .folder = FOLDER_INCOMING};
    status_t status = store_list(store, FOLDER_INCOMING, "", false, &sweep.objects);
    if (status == ST_OK)
        status = delete_others(&sweep, before, is_dry, collected);
    buffer_fini(&sweep.objects);
    return status;
}
