#include "hubert_shard.h"

#include <math.h>
#include <unistd.h>

#include "fairseq_keys.h"
#include "numpy/npy.h"

struct shard {
    struct path split; /* its path without the numbers and the suffix */
    struct path lengths_path;
    int64_t rank, count; /* 0 and 1 if the name does not say */
    bool is_numbered;
    struct buffer lengths; /* int64_t */
};

static bool take_last_number(struct slice *stem, int64_t *number) {
    const uint8_t *mark = stem->size ? memrchr(stem->data, '_', stem->size) : NULL;
    if (!mark || !word_is_integer(slice_after(*stem, (size_t)(mark - stem->data) + 1), number))
        return false;
    stem->size = (size_t)(mark - stem->data);
    return true;
}

static struct shard shard_of(const char *path) {
    struct slice stem = slice_of(path, (size_t)(path_suffix(path) - path));
    struct shard shard = {.lengths_path = path_format("%.*s.len", (int)stem.size, path)};
    struct slice split = stem;
    shard.is_numbered = take_last_number(&split, &shard.count) && take_last_number(&split, &shard.rank) &&
                        shard.rank >= 0 && shard.rank < shard.count;
    shard.split = path_format("%.*s", (int)(shard.is_numbered ? split : stem).size, path);
    shard.rank = shard.is_numbered ? shard.rank : 0;
    shard.count = shard.is_numbered ? shard.count : 1;
    return shard;
}

bool hubert_is_shard(const struct sink *sink, const char *path) {
    struct shard shard = shard_of(path);
    if (shard.is_numbered && sink->tsv)
        return true;
    return (shard.is_numbered || sink->tsv) && access(shard.lengths_path.text, F_OK) == 0;
}

static status_t add_length(void *lengths, const struct lines *lines, struct slice line) {
    int64_t length;
    if (line.size && (!word_is_integer(line, &length) || length < 0 || length > INT32_MAX))
        return fail(ST_BAD_VALUE, "line %zu is not a number of frames", lines->cursor.lines_read);
    buffer_append(lengths, &length, line.size ? sizeof length : 0);
    return buffer_status(lengths);
}

static size_t entry_count(const struct shard *shard) {
    return shard->lengths.size / sizeof(int64_t);
}

static uint64_t length_at(const struct shard *shard, size_t entry) {
    return load_le(shard->lengths.data + entry * sizeof(int64_t), sizeof(int64_t));
}

/* As fairseq divides the list, with Python's round(). */
static size_t first_of_rank(size_t total, int64_t rank, int64_t count) {
    return (size_t)nearbyint((double)total / (double)count * (double)rank);
}

static status_t open_keys(const struct shard *shard, const char *tsv, struct fairseq_keys *keys) {
    size_t lines = 0;
    if (tsv)
        TRY(blame_file(tsv, fairseq_count_lines(tsv, &lines)));
    size_t total = lines - (lines > 0);
    size_t first = first_of_rank(total, shard->rank, shard->count);
    size_t share = first_of_rank(total, shard->rank + 1, shard->count) - first;
    if (tsv && share != entry_count(shard))
        return fail(ST_BAD_VALUE,
                    "%s gives this shard %zu files, but its .len has %zu, so they do not line up",
                    QUOTE_TEXT(tsv), share, entry_count(shard));
    TRY(fairseq_keys_init(keys, tsv, total));
    for (size_t i = 0; i < first; i++)
        TRY(fairseq_keys_next(keys, &(struct slice){0}));
    return ST_OK;
}

static status_t give_entries(struct sink *sink, const char *path, const struct shard *shard,
                             struct npy_rows *rows, struct fairseq_keys *keys, struct slice name) {
    SCOPED(held_array_fini) struct held_array held = {0};
    for (size_t i = 0; i < entry_count(shard); i++) {
        struct slice key;
        TRY(fairseq_keys_next(keys, &key));
        struct formatted numbered = text_format("%.*s/%zu", (int)name.size, (const char *)name.data, i);
        key = keys->tsv.text[0] ? key : slice_of_text(numbered.text);
        if (npy_rows_next(rows, length_at(shard, i), &held) != ST_OK)
            return fail(ST_BAD_VALUE, "from %s on, %zu entries cannot be read: %s", QUOTE(key),
                        entry_count(shard) - i, failure_text());
        TRY(sink_take_or_skip(sink, path, key, ST_OK, &held.array));
    }
    return ST_OK;
}

static status_t read_shard(struct sink *sink, const char *path, struct shard *shard, struct slice name) {
    SCOPED(fairseq_keys_fini) struct fairseq_keys keys = {0};
    SCOPED(npy_rows_fini) struct npy_rows rows;
    TRY(npy_rows_init(&rows, path));
    TRY(blame_file(shard->lengths_path.text,
                   lines_each(shard->lengths_path.text, add_length, &shard->lengths)));
    uint64_t frames = 0;
    for (size_t i = 0; i < entry_count(shard); i++)
        frames += length_at(shard, i);
    if (frames != rows.shape[0])
        return fail(ST_BAD_VALUE,
                    "it has %ju frames, but those in its .len add up to %ju; dump the shard again",
                    (uintmax_t)rows.shape[0], (uintmax_t)frames);
    struct path beside = path_format("%s.tsv", shard->split.text);
    const char *tsv = sink->tsv ? sink->tsv : access(beside.text, F_OK) == 0 ? beside.text : NULL;
    TRY(open_keys(shard, tsv, &keys));
    sink->remark(sink, path,
                 tsv ? FORMAT("split by its .len; keys are the paths in %s", tsv)
                     : "split by its .len; keys are its name and a number from 0; --tsv would give paths");
    return give_entries(sink, path, shard, &rows, &keys, name);
}

status_t hubert_shard_read(struct sink *sink, const char *path, struct slice name) {
    struct shard shard = shard_of(path);
    status_t status = read_shard(sink, path, &shard, name);
    buffer_fini(&shard.lengths);
    if (status != ST_BAD_VALUE)
        return status;
    sink->skip(sink, path, NO_SLICE);
    return ST_OK;
}
