#include "collect.h"

#include <inttypes.h>
#include <stdlib.h>

#include "build_heads.h"
#include "commit_log.h"
#include "merge.h"
#include "mirror.h"
#include "parallel.h"
#include "publish.h"
#include "shard_list.h"
#include "text.h"
#include "upload.h"

/* ---- Joining small shards ---- */

/* The shards that become one. */
struct group {
    const struct remote *remote;
    struct buffer members; /* each a live_shard */
    struct buffer *bytes;  /* of each, whole */
    uint64_t records, size;
};

static status_t fetch_member(void *context, size_t index) {
    const struct group *group = context;
    struct object shard = ((const struct live_shard *)group->members.data)[index].shard.object;
    return mirror_read_range(group->remote, shard, 0, shard.size, &group->bytes[index]);
}

static status_t copy_member(const struct remote *remote, const struct live_shard *live, struct slice bytes,
                            struct shard_writer *writer, struct buffer *offers) {
    struct slice footer = slice_after(bytes, live->shard.footer_at);
    bool is_sound = checksum_64(footer, remote->identity.seed) == live->shard.object.checksum;
    for (struct footer_item item; is_sound && footer.size;) {
        struct record record;
        is_sound = footer_next(&footer, remote->identity.seed, &item) && item.offset < bytes.size &&
                   record_open(slice_after(bytes, item.offset), remote->identity.seed, &record);
        if (!is_sound || !live_shard_has(live, item.offset))
            continue;
        struct offer offer = {.claim = CLAIM_MOVED};
        TRY(shard_writer_add(writer, &record, item.note, &offer.at));
        buffer_append(offers, &offer, sizeof offer);
    }
    return is_sound ? buffer_status(offers)
                    : fail(ST_CORRUPT, "its object %s is damaged",
                           remote_object_name(remote, live->shard.object).text);
}

/* The members' bytes are freed as they are copied, so that they are never all in memory twice. */
static status_t copy_members(struct group *group, struct shard_writer *writer, struct buffer *offers) {
    const struct live_shard *members = (const struct live_shard *)group->members.data;
    size_t count = group->members.size / sizeof *members;
    if (!(group->bytes = calloc(count, sizeof *group->bytes)))
        return fail_memory();
    status_t status =
        parallel_run((struct parallel){count, PARALLEL_REQUESTS, fetch_member, .context = group},
                     &group->remote->store.patience);
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK)
            status = copy_member(group->remote, &members[i], buffer_slice(&group->bytes[i]), writer, offers);
        buffer_fini(&group->bytes[i]);
    }
    free(group->bytes);
    return status;
}

static status_t join(struct group *group, uint64_t version) {
    SCOPED(shard_writer_fini) struct shard_writer writer = {0};
    SCOPED_BUFFER offers = {0};
    struct shard_object shard;
    TRY(copy_members(group, &writer, &offers));
    TRY(shard_writer_upload(&writer, group->remote, &shard));
    struct offering offering = {&shard, 1, (struct offer *)offers.data, offers.size / sizeof(struct offer),
                                .version = version};
    if (!offering.count)
        return ST_OK;
    qsort(offering.offers, offering.count, sizeof *offering.offers, key_digest_compare);
    return publish(group->remote, &offering);
}

static bool is_mostly_gaps(const struct live_shard *live) {
    return 2 * live->bytes < live->shard.footer_at;
}

static status_t end_group(struct group *group, uint64_t version, struct collected *collected) {
    TRY(buffer_status(&group->members));
    const struct live_shard *members = (const struct live_shard *)group->members.data;
    size_t count = group->members.size / sizeof *members;
    if (count > 1 || (count && is_mostly_gaps(members))) {
        TRY(join(group, version));
        collected->joined += count;
    }
    group->members.size = group->records = group->size = 0;
    return ST_OK;
}

static status_t join_all(struct group *group, const struct shard_list *list, uint64_t version,
                         struct collected *collected) {
    uint64_t full;
    TRY(upload_shard_size(&full));
    for (const struct live_shard *live = list->items; live < list->items + list->count; live++) {
        if (!is_mostly_gaps(live) && (4 * live->bytes >= full || 4 * live->records >= MAX_SHARD_RECORDS))
            continue;
        if (group->size + live->shard.footer_at > full || group->records + live->records > MAX_SHARD_RECORDS)
            TRY(end_group(group, version, collected));
        buffer_append(&group->members, live, sizeof *live);
        group->size += live->shard.footer_at;
        group->records += live->records;
    }
    return end_group(group, version, collected);
}

status_t collect_small_shards(const struct remote *remote, struct collected *collected) {
    SCOPED_SNAPSHOT *snapshot = NULL;
    SCOPED_SHARDS list = {0};
    TRY(log_read_newest(remote, NULL, &snapshot));
    TRY(shard_list_init(&list, remote, snapshot, 0));
    struct group group = {.remote = remote};
    status_t status = join_all(&group, &list, snapshot->commit.version, collected);
    buffer_fini(&group.members);
    /* ST_BUSY means that a rebuild has made this needless. */
    TRY(status == ST_BUSY ? ST_OK : status);
    return merge_segments(remote, true);
}

/* ---- Deleting what no job can need any more ---- */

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

static status_t name_segments(struct sweep *sweep, const struct remote *remote,
                              struct remote_snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->commit.segment_count; i++) {
        const struct segment *segment;
        if (is_named(sweep, snapshot->commit.segments[i].object))
            continue;
        TRY(name(sweep, snapshot->commit.segments[i].object));
        TRY(snapshot_segment(remote, snapshot, i, &segment));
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

static bool is_there(const struct sweep *sweep, const struct remote_snapshot *snapshot) {
    const struct listed *objects = (const struct listed *)sweep->objects.data;
    for (size_t i = 0; i < snapshot->commit.segment_count; i++) {
        struct formatted wanted = text_format("%016" PRIx64, snapshot->commit.segments[i].object.tag);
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
        SCOPED_SNAPSHOT *snapshot = NULL;
        TRY(log_read(remote, log_number_of(&commits[i]), &snapshot));
        TRY(name_pieces(sweep, snapshot->commit.evidence));
        status_t status = name_segments(sweep, remote, snapshot);
        if (status == ST_OK && snapshot->commit.version != version)
            status = log_visit_changes(remote, &snapshot->commit, 0, name_outdated, sweep);
        /* An earlier sweep, with a shorter age, has taken this one's indexes. */
        bool is_gone = status == ST_CORRUPT && i && !is_there(sweep, snapshot);
        version = snapshot->commit.version;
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

static void sweep_fini(struct sweep *sweep) {
    buffer_fini(&sweep->objects);
    json_decref(sweep->named);
}

status_t collect_unnamed(const struct remote *remote, uint64_t before, bool is_dry,
                         struct collected *collected) {
    struct formatted folder = text_format(FOLDER_DATA "/%s", remote->id);
    SCOPED(sweep_fini) struct sweep sweep = {&remote->store, folder.text, .named = json_object()};
    SCOPED_BUFFER log = {0};
    /* In this order, no commit that is made meanwhile names an old object that the log here does not. */
    TRY(store_list(&remote->store, folder.text, "", false, &sweep.objects));
    TRY(store_list(&remote->store, FORMAT(FOLDER_LOG "/%s", remote->id), "", false, &log));
    TRY(name_recent(&sweep, remote, &log, before));
    return delete_others(&sweep, before, is_dry, collected);
}

status_t collect_incoming(const struct store *store, uint64_t before, bool is_dry,
                          struct collected *collected) {
    SCOPED(sweep_fini) struct sweep sweep = {.store = store, .folder = FOLDER_INCOMING};
    TRY(store_list(store, FOLDER_INCOMING, "", false, &sweep.objects));
    return delete_others(&sweep, before, is_dry, collected);
}
