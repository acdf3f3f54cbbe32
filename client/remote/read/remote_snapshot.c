#include "remote_snapshot.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "mirror.h"
#include "parallel.h"

struct loaded_segment {
    struct slice bytes;
    struct segment segment;
    _Atomic(const uint8_t *) pieces[];
};

struct remote_snapshot *snapshot_new(void) {
    return snapshot_retain(calloc(1, sizeof(struct remote_snapshot)));
}

struct remote_snapshot *snapshot_retain(struct remote_snapshot *snapshot) {
    if (snapshot)
        snapshot->references++;
    return snapshot;
}

static void unload(struct loaded_segment *loaded) {
    if (!loaded)
        return;
    for (size_t i = 0; i < (size_t)1 << loaded->segment.bits; i++)
        if (loaded->pieces[i])
            mirror_unmap(slice_of(loaded->pieces[i], loaded->segment.pieces[i].size));
    mirror_unmap(loaded->bytes);
    free(loaded);
}

void snapshot_release(struct remote_snapshot *snapshot) {
    if (!snapshot || --snapshot->references)
        return;
    for (size_t i = 0; i < snapshot->commit.segment_count; i++)
        unload(snapshot->loaded[i]);
    json_decref(snapshot->commit.evidence);
    free(snapshot);
}

status_t snapshot_segment(const struct remote *remote, struct remote_snapshot *snapshot, size_t index,
                          const struct segment **segment) {
    if (!snapshot->loaded[index]) {
        struct object object = snapshot->commit.segments[index].object;
        struct slice bytes;
        struct segment parsed;
        TRY(mirror_map(remote, object, 0, &bytes));
        bool is_sound = segment_parse(bytes, &parsed);
        struct loaded_segment *loaded =
            is_sound ? calloc(1, sizeof *loaded + (sizeof(void *) << parsed.bits)) : NULL;
        if (!loaded) {
            mirror_unmap(bytes);
            return is_sound ? fail_memory()
                            : fail(ST_CORRUPT, "its object %s is malformed",
                                   remote_object_name(remote, object).text);
        }
        loaded->bytes = bytes;
        loaded->segment = parsed;
        if (!atomic_compare_exchange_strong(&snapshot->loaded[index], &(struct loaded_segment *){NULL},
                                            loaded))
            unload(loaded);
    }
    *segment = &snapshot->loaded[index]->segment;
    return ST_OK;
}

status_t snapshot_piece(const struct remote *remote, struct remote_snapshot *snapshot, size_t index,
                        size_t piece, struct locators *locators) {
    const struct segment *segment;
    TRY(snapshot_segment(remote, snapshot, index, &segment));
    _Atomic(const uint8_t *) *mapped = &snapshot->loaded[index]->pieces[piece];
    if (!*mapped) {
        struct slice bytes;
        TRY(mirror_map(remote, segment->pieces[piece], 0, &bytes));
        if (!atomic_compare_exchange_strong(mapped, &(const uint8_t *){NULL}, bytes.data))
            mirror_unmap(bytes);
    }
    *locators = (struct locators){(const struct locator *)*mapped,
                                  segment->pieces[piece].size / sizeof(struct locator)};
    return ST_OK;
}

struct wanted {
    size_t segment, piece;
};

struct loading {
    const struct remote *remote;
    struct remote_snapshot *snapshot;
    const struct wanted *wanted;
};

static status_t load_segment(void *context, size_t index) {
    const struct loading *loading = context;
    const struct segment *segment;
    return snapshot_segment(loading->remote, loading->snapshot, index, &segment);
}

static status_t load_piece(void *context, size_t index) {
    const struct loading *loading = context;
    struct wanted wanted = loading->wanted[index];
    return snapshot_piece(loading->remote, loading->snapshot, wanted.segment, wanted.piece,
                          &(struct locators){0});
}

status_t snapshot_load_segments(const struct remote *remote, struct remote_snapshot *snapshot) {
    size_t count = snapshot->commit.segment_count;
    while (count && snapshot->loaded[count - 1])
        count--;
    return parallel_run((struct parallel){count, PARALLEL_REQUESTS, load_segment,
                                          .context = &(struct loading){remote, snapshot, NULL}},
                        &remote->store.patience);
}

static void want_pieces(const struct remote_snapshot *snapshot, size_t index, const struct key_digest *keys,
                        size_t count, size_t stride, struct buffer *wanted) {
    const struct loaded_segment *loaded = snapshot->loaded[index];
    bool *seen = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t piece = key_digest_piece(*(const struct key_digest *)((const char *)keys + i * stride),
                                        loaded->segment.bits);
        if (loaded->pieces[piece] || !loaded->segment.pieces[piece].size)
            continue;
        if (!seen && !(seen = calloc((size_t)1 << loaded->segment.bits, sizeof *seen)))
            return;
        if (!seen[piece])
            buffer_append(wanted, &(struct wanted){index, piece}, sizeof(struct wanted));
        seen[piece] = true;
    }
    free(seen);
}

static status_t load_pieces(const struct remote *remote, struct remote_snapshot *snapshot,
                            const struct buffer *wanted) {
    struct loading loading = {remote, snapshot, (const struct wanted *)wanted->data};
    return parallel_run((struct parallel){wanted->size / sizeof(struct wanted), PARALLEL_REQUESTS, load_piece,
                                          .context = &loading},
                        &remote->store.patience);
}

status_t snapshot_prepare(const struct remote *remote, struct remote_snapshot *snapshot,
                          const struct key_digest *keys, size_t count, size_t stride) {
    TRY(snapshot_load_segments(remote, snapshot));
    SCOPED_BUFFER wanted = {0};
    for (size_t i = 0; i < snapshot->commit.segment_count; i++)
        want_pieces(snapshot, i, keys, count, stride, &wanted);
    return load_pieces(remote, snapshot, &wanted);
}

status_t snapshot_load_all(const struct remote *remote, struct remote_snapshot *snapshot) {
    TRY(snapshot_load_segments(remote, snapshot));
    SCOPED_BUFFER wanted = {0};
    for (size_t i = 0; i < snapshot->commit.segment_count; i++)
        for (size_t piece = 0; piece < (size_t)1 << snapshot->loaded[i]->segment.bits; piece++)
            buffer_append(&wanted, &(struct wanted){i, piece}, sizeof(struct wanted));
    return load_pieces(remote, snapshot, &wanted);
}

status_t snapshot_find(const struct remote *remote, struct remote_snapshot *snapshot, struct key_digest key,
                       struct found *found) {
    *found = (struct found){0};
    for (size_t i = snapshot->commit.segment_count; i-- > 0;) {
        const struct segment *segment;
        struct locators piece;
        TRY(snapshot_segment(remote, snapshot, i, &segment));
        TRY(snapshot_piece(remote, snapshot, i, key_digest_piece(key, segment->bits), &piece));
        const struct locator *at = locators_find(piece, key);
        if (at && at->size && at->shard >= segment->shard_count)
            return fail(ST_CORRUPT, "an index names a shard that is not there");
        if (at && at->size)
            *found = (struct found){*at, segment->shards[at->shard]};
        if (at)
            break;
    }
    return ST_OK;
}
