#include "shard_list.h"

#include <stdlib.h>

#include "mirror.h"

bool live_shard_has(const struct live_shard *live, uint32_t offset) {
    struct gap wanted = {.shard = live->shard.object.tag, .offset = offset};
    return !live->gap_count || !bsearch(&wanted, live->gaps, live->gap_count, sizeof wanted, gap_compare);
}

static struct live_shard weigh(const struct shard_list *list, struct shard_object shard) {
    const struct gap *gaps = (const struct gap *)list->gaps.data;
    size_t count = list->gaps.size / sizeof *gaps;
    size_t start = 0;
    for (size_t high = count; start < high;) {
        size_t middle = (start + high) / 2;
        if (gaps[middle].shard < shard.object.tag)
            start = middle + 1;
        else
            high = middle;
    }
    struct live_shard live = {shard, shard.records, shard.footer_at, .gaps = count ? gaps + start : NULL};
    for (size_t i = start; i < count && gaps[i].shard == shard.object.tag && live.records;
         i++, live.gap_count++) {
        live.records--;
        live.bytes -= smaller(live.bytes, gaps[i].size);
    }
    return live;
}

status_t shard_list_init(struct shard_list *list, const struct remote *remote,
                         struct remote_snapshot *snapshot, size_t first) {
    *list = (struct shard_list){0};
    TRY(snapshot_load_segments(remote, snapshot));
    const struct segment *segment;

    for (size_t i = first; i < snapshot->commit.segment_count; i++) {
        TRY(snapshot_segment(remote, snapshot, i, &segment));
        buffer_append(&list->gaps, segment->gaps, segment->gap_count * sizeof *segment->gaps);
        list->listed += segment->shard_count;
    }
    if (list->gaps.failed || !(list->items = calloc(list->listed + 1, sizeof *list->items)))
        return fail_memory();
    if (list->gaps.size)
        qsort(list->gaps.data, list->gaps.size / sizeof(struct gap), sizeof(struct gap), gap_compare);
    for (size_t i = first; i < snapshot->commit.segment_count; i++) {
        TRY(snapshot_segment(remote, snapshot, i, &segment));
        for (size_t k = 0; k < segment->shard_count; k++) {
            list->items[list->count] = weigh(list, segment->shards[k]);
            list->count += list->items[list->count].records > 0;
        }
    }
    return ST_OK;
}

void shard_list_fini(struct shard_list *list) {
    free(list->items);
    buffer_fini(&list->gaps);
}

static bool read_footer(const struct remote *remote, const struct live_shard *live,
                        struct contents *contents) {
    struct footer_item item;
    for (struct slice rest = contents->footer; rest.size;) {
        size_t at = contents->footer.size - rest.size;
        if (!footer_next(&rest, remote->identity.seed, &item))
            return false;
        if (!live_shard_has(live, item.offset))
            continue;
        if (contents->count == live->records)
            return false;
        struct locator *locator = &contents->sorted[contents->count++];
        *locator = locator_of(&item.head, item.note);
        locator->offset = item.offset;
        locator->item = (uint32_t)at;
    }
    return contents->count == live->records;
}

struct keeping {
    const struct remote *remote;
    struct remote_snapshot *snapshot;
    bool is_listed, is_known;
    struct shard_list list;
};

static bool is_other(void *context, uint64_t tag) {
    struct keeping *keeping = context;
    struct shard_list *list = &keeping->list;
    if (!keeping->is_listed &&
        (keeping->is_known = shard_list_init(list, keeping->remote, keeping->snapshot, 0) == ST_OK) &&
        list->count)
        qsort(list->items, list->count, sizeof *list->items, object_compare_tags);
    keeping->is_listed = true;
    return keeping->is_known && !(list->count && bsearch(&tag, list->items, list->count, sizeof *list->items,
                                                         object_compare_tags));
}

void shard_list_drop_others(const struct remote *remote, struct remote_snapshot *snapshot) {
    struct keeping keeping = {remote, .snapshot = snapshot};
    if (snapshot->commit.number)
        mirror_drop_shards(remote, is_other, &keeping);
    shard_list_fini(&keeping.list);
}

status_t contents_new(const struct remote *remote, const struct live_shard *shard,
                      struct contents **contents) {
    *contents = NULL;
    struct slice footer;
    TRY(mirror_map(remote, shard->shard.object, shard->shard.footer_at, &footer));
    bool is_possible = shard->records <= footer.size / RECORD_PREFIX_SIZE;
    struct contents *made =
        calloc(1, sizeof *made + (is_possible ? shard->records * sizeof *made->sorted : 0));
    if (!made) {
        mirror_unmap(footer);
        return fail_memory();
    }
    made->references = 1;
    made->shard = shard->shard;
    made->footer = footer;
    if (!is_possible || !read_footer(remote, shard, made)) {
        mirror_unmap(footer);
        free(made);
        return fail(ST_CORRUPT, "its object %s is malformed",
                    remote_object_name(remote, shard->shard.object).text);
    }
    qsort(made->sorted, made->count, sizeof *made->sorted, key_digest_compare);
    *contents = made;
    return ST_OK;
}

struct footer_item contents_item(const struct contents *contents, const struct locator *at) {
    struct slice rest = slice_after(contents->footer, at->item);
    struct footer_item item = {.offset = at->offset};
    record_locate(slice_after(rest, FOOTER_ITEM_PREFIX), &item.head);
    item.note =
        slice_after(slice_of(rest.data, footer_item_size(rest)), FOOTER_ITEM_PREFIX + item.head.head_size);
    return item;
}

void contents_release(struct contents *contents) {
    if (!contents || --contents->references)
        return;
    mirror_unmap(contents->footer);
    free(contents);
}
