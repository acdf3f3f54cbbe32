#include "plan.h"

#include <stdlib.h>

#include "bounds.h"
#include "files.h"
#include "json_fields.h"
#include "scratch_file.h"
#include "text.h"

#define KEPT_SIZE (16 * MIB)

status_t plan_init(struct plan *plan, const json_t *manifests, const struct reporter *reporter) {
    *plan = (struct plan){.manifests = manifests, .reporter = reporter};
    if (json_array_size(manifests) > PLAN_MAX_MANIFESTS)
        return fail(ST_BAD_ARGUMENT, "a build takes at most %d manifests", PLAN_MAX_MANIFESTS);
    return scratch_file_new(&plan->file);
}

void plan_fini(struct plan *plan) {
    if (plan->file)
        fclose(plan->file);
    buffer_fini(&plan->start);
    buffer_fini(&plan->rows);
    buffer_fini(&plan->lengths);
    buffer_fini(&plan->by_key);
    buffer_fini(&plan->loaded);
}

static status_t no_room(void) {
    return fail_errno("cannot use the build's temporary file (TMPDIR chooses its place)");
}

status_t plan_add(struct plan *plan, struct row row, struct slice key, struct slice files,
                  struct slice request) {
    if (plan_count(plan) == UINT32_MAX)
        return fail(ST_BAD_VALUE, "a build takes at most %u rows", UINT32_MAX);
    checksum_128(key, 0, row.key_digest);
    row.offset = plan->start.size + plan->file_size;
    row.key_size = (uint16_t)key.size;
    row.files_size = (uint32_t)files.size;
    row.request_size = (uint32_t)request.size;
    bool is_kept = !plan->file_size && row.offset + key.size + files.size + request.size <= KEPT_SIZE;
    const struct slice parts[] = {key, files, request};
    for (const struct slice *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (is_kept)
            buffer_append(&plan->start, part->data, part->size);
        else if (part->size && !fwrite(part->data, part->size, 1, plan->file))
            return no_room();
        plan->file_size += is_kept ? 0 : part->size;
    }
    TRY(buffer_status(&plan->start));
    plan->counts[ROW_WANTED]++;
    buffer_append(&plan->rows, &row, sizeof row);
    return buffer_status(&plan->rows);
}

/* `rest` gets so many bytes after the key. */
static status_t load(struct plan *plan, const struct row *row, size_t more, struct slice *key,
                     struct slice *rest) {
    plan->loaded.size = 0;
    uint8_t *bytes = buffer_extend(&plan->loaded, row->key_size + more);
    if (!bytes)
        return fail_memory();
    if (row->offset < plan->start.size)
        memcpy(bytes, plan->start.data + row->offset, row->key_size + more);
    else if (fflush(plan->file) != 0 ||
             !file_read_at(fileno(plan->file), bytes, row->key_size + more, row->offset - plan->start.size))
        return no_room();
    *key = slice_of(bytes, row->key_size);
    *rest = slice_of(bytes + row->key_size, more);
    return ST_OK;
}

status_t plan_load(struct plan *plan, size_t index, struct slice *key, struct slice *request) {
    const struct row *row = plan_row(plan, index);
    struct slice rest;
    TRY(load(plan, row, request ? (size_t)row->files_size + row->request_size : 0, key, &rest));
    if (request)
        *request = slice_after(rest, row->files_size);
    return ST_OK;
}

status_t plan_load_files(struct plan *plan, size_t index, struct slice *key, struct slice *files) {
    return load(plan, plan_row(plan, index), plan_row(plan, index)->files_size, key, files);
}

status_t plan_load_group(struct plan *plan, struct row_group *group, bool with_sources) {
    group->keys.size = 0;
    for (size_t i = 0; i < group->count; i++) {
        struct slice key;
        TRY(plan_load(plan, group->rows[i], &key, NULL));
        buffer_append(&group->keys, key.data, key.size);
        group->queries[i] =
            (pc_query){{NULL, key.size}, with_sources ? &plan_row(plan, group->rows[i])->source : NULL};
    }
    TRY(buffer_status(&group->keys));
    for (size_t i = 0, at = 0; i < group->count; at += group->queries[i++].key.size)
        group->queries[i].key.data = group->keys.data + at;
    return ST_OK;
}

status_t plan_list_keys(struct plan *plan, enum row_state first, enum row_state last, pc_key_list **keys) {
    TRY(pc_key_list_new(keys));
    for (size_t i = 0; i < plan_count(plan); i++) {
        struct slice key;
        if (plan_row(plan, i)->state < first || plan_row(plan, i)->state > last)
            continue;
        TRY(plan_load(plan, i, &key, NULL));
        TRY(pc_key_list_add(*keys, (pc_bytes){key.data, key.size}));
    }
    return ST_OK;
}

void plan_mark(struct plan *plan, size_t index, enum row_state state) {
    struct row *row = plan_row(plan, index);
    plan->counts[row->state]--;
    plan->counts[state]++;
    row->state = state;
}

static struct formatted place_of(const struct plan *plan, const struct row *row) {
    if (plan->host)
        return text_format("row %u", row->line);
    const char *path = json_string_value(json_array_get(plan->manifests, row->manifest));
    path = path && strcmp(path, "-") != 0 ? path : "stdin";
    return row->line ? text_format("%s:%u", path, row->line) : text_format("%s", path);
}

status_t plan_reject(struct plan *plan, size_t index, const char *cause, const json_t *reply) {
    struct slice key = NO_SLICE;
    TRY(plan_load(plan, index, &key, NULL));
    const struct row *row = plan_row(plan, index);
    plan_mark(plan, index, ROW_REJECTED);
    if (plan->host) {
        plan->host->reject(plan->host->context, row->line, key, cause, field_text(reply, "raised"));
        return ST_OK;
    }
    SCOPED_BUFFER shown = {0};
    text_append_printable(&shown, key);
    reporter_say(plan->reporter, "%s: %s%s%s", place_of(plan, row).text,
                 key.size > 200 ? QUOTE(key) : buffer_text(&shown), key.size ? ": " : "", cause);
    return ST_OK;
}

/* Rows in the order of one of their digests, and then of the manifest. */
struct ordering {
    struct plan *plan;
    size_t digest_at;
};

static const uint8_t *digest_of(const struct ordering *ordering, uint32_t index) {
    return (const uint8_t *)plan_row(ordering->plan, index) + ordering->digest_at;
}

static int compare_rows(const void *first, const void *second, void *ordering) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int order = memcmp(digest_of(ordering, a), digest_of(ordering, b), DIGEST_SIZE);
    return order ? order : (a > b) - (a < b);
}

static status_t sort_rows(struct ordering *ordering, bool (*takes_part)(const struct row *),
                          struct buffer *order) {
    for (uint32_t i = (uint32_t)ordering->plan->first; i < plan_count(ordering->plan); i++)
        if (takes_part(plan_row(ordering->plan, i)))
            buffer_append(order, &i, sizeof i);
    TRY(buffer_status(order));
    if (order->size)
        qsort_r(order->data, order->size / sizeof(uint32_t), sizeof(uint32_t), compare_rows, ordering);
    return ST_OK;
}

static bool same_digest(const struct ordering *ordering, uint32_t a, uint32_t b) {
    return memcmp(digest_of(ordering, a), digest_of(ordering, b), DIGEST_SIZE) == 0;
}

/* A row that is bad in itself has no source. */
static bool differ(const struct row *a, const struct row *b) {
    return memcmp(&a->source, &b->source, sizeof a->source) != 0;
}

static status_t settle_group(struct plan *plan, const uint32_t *group, size_t size) {
    struct row first = *plan_row(plan, group[0]);
    size_t odd = 1;
    while (odd < size && !differ(&first, plan_row(plan, group[odd])))
        odd++;
    for (size_t i = 0; i < size; i++) {
        const struct row *row = plan_row(plan, group[i]);
        if (row->state == ROW_REJECTED)
            continue;
        const struct row *other = odd < size && !differ(&first, row) ? plan_row(plan, group[odd]) : &first;
        if (odd < size)
            TRY(plan_reject(plan, group[i],
                            FORMAT("%s has the same key and differs; give each row a key of its own with "
                                   "--key, or keep one of them",
                                   place_of(plan, other).text),
                            NULL));
        else if (i)
            plan_mark(plan, group[i], ROW_REPEATED);
    }
    return ST_OK;
}

static bool has_key(const struct row *row) {
    return row->key_size > 0;
}

/* How many of the first `count` rows in `by_key` come before this key. */
static size_t rank_of(const struct plan *plan, size_t count, const uint8_t *digest) {
    const uint32_t *order = (const uint32_t *)plan->by_key.data;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (memcmp(plan_row(plan, order[middle])->key_digest, digest, DIGEST_SIZE) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Merges from the back, so that an earlier round's rows are moved once and hardly looked at. */
static status_t merge_keys(struct ordering *ordering, const uint32_t *added, size_t count) {
    struct plan *plan = ordering->plan;
    size_t old = plan->by_key.size / sizeof *added;
    if (count && !buffer_extend(&plan->by_key, count * sizeof *added))
        return fail_memory();
    uint32_t *order = (uint32_t *)plan->by_key.data;
    while (count) {
        size_t size = 1;
        while (size < count && same_digest(ordering, added[count - size - 1], added[count - size]))
            size++;
        const uint8_t *digest = digest_of(ordering, added[count - 1]);
        size_t start = rank_of(plan, old, digest);
        size_t end = start;
        while (end < old && memcmp(digest_of(ordering, order[end]), digest, DIGEST_SIZE) == 0)
            end++;
        memmove(order + end + count, order + end, (old - end) * sizeof *order);
        count -= size;
        memcpy(order + end + count, added + count, size * sizeof *order);
        memmove(order + start + count, order + start, (end - start) * sizeof *order);
        TRY(settle_group(plan, order + start + count, end - start + size));
        old = start;
    }
    return ST_OK;
}

status_t plan_settle_duplicates(struct plan *plan) {
    struct ordering ordering = {plan, offsetof(struct row, key_digest)};
    SCOPED_BUFFER added = {0};
    TRY(sort_rows(&ordering, has_key, &added));
    return merge_keys(&ordering, (const uint32_t *)added.data, added.size / sizeof(uint32_t));
}

const struct row *plan_find(const struct plan *plan, struct slice key) {
    uint8_t digest[DIGEST_SIZE];
    checksum_128(key, 0, digest);
    const uint32_t *order = (const uint32_t *)plan->by_key.data;
    size_t count = plan->by_key.size / sizeof *order;
    size_t rank = rank_of(plan, count, digest);
    const struct row *row = rank < count ? plan_row(plan, order[rank]) : NULL;
    return row && memcmp(digest, row->key_digest, DIGEST_SIZE) == 0 ? row : NULL;
}

static bool is_wanted(const struct row *row) {
    return row->state == ROW_WANTED;
}

status_t plan_link_twins(struct plan *plan) {
    struct ordering ordering = {plan, offsetof(struct row, source)};
    SCOPED_BUFFER sorted = {0};
    TRY(sort_rows(&ordering, is_wanted, &sorted));
    const uint32_t *order = (const uint32_t *)sorted.data;
    for (size_t at = 1; at < sorted.size / sizeof *order; at++) {
        if (same_digest(&ordering, order[at - 1], order[at])) {
            plan_row(plan, order[at - 1])->next_twin = order[at];
            plan_mark(plan, order[at], ROW_TWIN);
        }
    }
    return ST_OK;
}
