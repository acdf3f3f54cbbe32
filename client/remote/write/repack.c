/* Joins small shards. */
#include <stdlib.h>

#include "collect.h"
#include "commit_log.h"
#include "merge.h"
#include "mirror.h"
#include "parallel.h"
#include "publish.h"
#include "shard_list.h"
#include "upload.h"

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

static status_t join(struct group *group, uint64_t version) {
    const struct remote *remote = group->remote;
    const struct live_shard *members = (const struct live_shard *)group->members.data;
    size_t count = group->members.size / sizeof *members;
    if (!(group->bytes = calloc(count, sizeof *group->bytes)))
        return fail_memory();
    struct shard_writer writer = {0};
    struct buffer offers = {0};
    status_t status = parallel_run(
        (struct parallel){count, PARALLEL_REQUESTS, fetch_member, .context = group}, &remote->store.patience);
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK)
            status = copy_member(remote, &members[i], buffer_slice(&group->bytes[i]), &writer, &offers);
        buffer_fini(&group->bytes[i]);
    }
    free(group->bytes);
    struct shard_object shard;
    if (status == ST_OK)
        status = shard_writer_upload(&writer, remote, &shard);
    shard_writer_fini(&writer);
    struct offering offering = {&shard, 1, (struct offer *)offers.data, offers.size / sizeof(struct offer),
                                .version = version};
    if (status == ST_OK && offering.count) {
        qsort(offering.offers, offering.count, sizeof *offering.offers, key_digest_compare);
        status = publish(remote, &offering);
    }
    buffer_fini(&offers);
    return status;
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
    struct edition *edition;
    TRY(log_read_newest(remote, NULL, &edition));
    struct shard_list list;
    struct group group = {.remote = remote};
    status_t status = shard_list_init(&list, remote, edition, 0);
    if (status == ST_OK)
        status = join_all(&group, &list, edition->commit.version, collected);
    buffer_fini(&group.members);
    shard_list_fini(&list);
    edition_release(edition);
    /* A rebuild has made this needless. */
    TRY(status == ST_BUSY ? ST_OK : status);
    return merge_segments(remote, true);
}
