#include "coding.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "description.h"
#include "grid.h"
#include "segment.h"

/* Without a lock, which a fork could leave held; and of no thread, since a library cannot see those end. */
static _Atomic(struct workspace *) spare[16];

/* NULL without memory. */
static struct workspace *workspace_take(void) {
    struct workspace *workspace;
    for (size_t i = 0; i < COUNT_OF(spare); i++)
        if (spare[i] && (workspace = atomic_exchange(&spare[i], NULL)))
            return workspace;
    if ((workspace = malloc(sizeof *workspace)))
        memset(workspace, 0, offsetof(struct workspace, planes));
    return workspace;
}

static void workspace_give_back(struct workspace *workspace) {
    for (size_t i = 0; i < COUNT_OF(spare) && workspace; i++)
        if (!spare[i])
            workspace = atomic_exchange(&spare[i], workspace);
    if (!workspace)
        return;
    ZSTD_freeCCtx(workspace->compressor);
    ZSTD_freeDCtx(workspace->decompressor);
    free(workspace->numbers);
    free(workspace);
}

/* Goes through a value's arrays, and knows the tolerance of each. */
struct array_walk {
    struct description_reader reader;
    const json_t *tolerance;
    bool is_dict;
    size_t children, nodes_left; /* of the outermost node so far, and in the last of those */
    double error;                /* that the latest array may have */
};

static struct array_walk walk_begin(struct slice description, const json_t *tolerance) {
    struct array_walk walk = {
        .reader = {description, 0}, .tolerance = tolerance, .error = json_number_value(tolerance)};
    struct description_reader inside = walk.reader;
    struct node root;
    if (json_is_object(tolerance) && description_next(&inside, &root) && kind_has_children(root.kind)) {
        walk.reader = inside;
        walk.is_dict = root.kind == NODE_DICT;
    } else {
        walk.nodes_left = 1;
    }
    return walk;
}

static void begin_child(struct array_walk *walk, const struct node *node) {
    size_t index = walk->children++;
    walk->nodes_left = 1;
    if (!walk->is_dict)
        walk->error = json_number_value(tolerance_of_index(walk->tolerance, (int64_t)index));
    else if (index % 2 == 0)
        walk->error =
            json_number_value(node->kind == NODE_STRING ? tolerance_of_name(walk->tolerance, node->bytes)
                              : node->kind == NODE_INT  ? tolerance_of_index(walk->tolerance, node->integer)
                                                        : NULL);
}

static bool next_array(struct array_walk *walk, struct node *node) {
    while (description_next(&walk->reader, node)) {
        if (!walk->nodes_left)
            begin_child(walk, node);
        walk->nodes_left += node_children(node) - 1;
        if (node->kind == NODE_ARRAY && node->size)
            return true;
    }
    return false;
}

bool coding_round(uint8_t *start, const json_t *tolerance) {
    struct record record = {0};
    record_locate(slice_of(start, RECORD_PREFIX_SIZE), &record);
    struct array_walk walk = walk_begin(record.description, tolerance);
    bool moved = false;
    /* A lone number, such as a duration, would save nothing. */
    for (struct node node; tolerance && next_array(&walk, &node);)
        moved |= node.ndim &&
                 grid_round(node.dtype, start + record.head_size + node.offset, node.size, walk.error);
    return moved;
}

/* Cuts a payload into stretches: at each block's end, and between arrays that have to be coded differently.
 */
struct cutter {
    struct array_walk walk;
    struct node next;
    bool has_next;
    struct stretch stretch; /* but for its bytes */
    size_t end;
};

static struct stretch stretch_for(const struct node *node, double tolerance) {
    /* Axes of length 1, as of one channel, have no neighbours. */
    size_t axis = node->ndim;
    while (axis && node->shape[axis - 1] == 1)
        axis--;
    unsigned part = dtype_part(node->dtype);
    size_t row = (axis ? node->shape[axis - 1] : 1) * dtype_size(node->dtype);
    return (struct stretch){.dtype = part,
                            .row = row < node->size ? row / dtype_size(part) : 0,
                            .step = grid_step(node->dtype, tolerance)};
}

/* Arrays that are alike share a stretch, with the zeros between them. */
static void advance(struct cutter *cutter, size_t payload_size) {
    cutter->stretch = cutter->has_next ? stretch_for(&cutter->next, cutter->walk.error)
                                       : (struct stretch){.dtype = DTYPE_UINT8};
    while (cutter->has_next && (cutter->has_next = next_array(&cutter->walk, &cutter->next))) {
        struct stretch next = stretch_for(&cutter->next, cutter->walk.error);
        if (next.dtype != cutter->stretch.dtype || next.row != cutter->stretch.row ||
            next.step != cutter->stretch.step)
            break;
    }
    cutter->end = cutter->has_next ? cutter->next.offset : payload_size;
}

static status_t code_blocks(struct workspace *workspace, const struct record *plain, const json_t *tolerance,
                            struct buffer *ends, struct buffer *coded) {
    const uint8_t *payload = plain->start + plain->head_size;
    struct cutter cutter = {.walk = walk_begin(plain->description, tolerance)};
    cutter.has_next = next_array(&cutter.walk, &cutter.next);
    for (size_t block = 0; block < record_block_count(plain); block++) {
        size_t from = block * RECORD_BLOCK_SIZE;
        size_t size = record_plain_block_size(plain, block);
        size_t start = coded->size;
        for (size_t at = from; at < from + size; at += cutter.stretch.bytes.size) {
            if (at == cutter.end)
                advance(&cutter, plain->plain_size);
            cutter.stretch.bytes = slice_of(payload + at, smaller(cutter.end, from + size) - at);
            TRY(segment_write(workspace, &cutter.stretch, coded));
        }
        if (coded->size - start >= size) {
            coded->size = start;
            buffer_append(coded, payload + from, size);
        }
        buffer_append(ends, &coded->size, sizeof(uint32_t));
    }
    TRY(buffer_status(ends));
    return buffer_status(coded);
}

status_t coding_compress(struct buffer *records, size_t start, const json_t *tolerance) {
    struct record plain = {0};
    record_locate(slice_after(buffer_slice(records), start), &plain);
    plain.halvings = 0; /* Large blocks compress better. */
    struct workspace *workspace = workspace_take();
    SCOPED_BUFFER ends = {0};
    SCOPED_BUFFER payload = {0};
    SCOPED_BUFFER head = {0};
    status_t status = workspace ? code_blocks(workspace, &plain, tolerance, &ends, &payload) : fail_memory();
    workspace_give_back(workspace);
    TRY(status);
    struct record coded = plain;
    coded.is_coded = true;
    coded.payload_size = payload.size;
    size_t head_size = record_head_size(&coded);
    /* A smaller gain is not worth the time that each read would take. */
    if (head_size + payload.size + plain.payload_size / 8 >= record_size(&plain) ||
        payload.size >= plain.payload_size)
        return ST_OK;
    if (!buffer_extend(&head, head_size))
        return fail_memory();
    record_write_head(head.data, &coded, buffer_slice(&ends));
    slice_copy(slice_copy(records->data + start, buffer_slice(&head)), buffer_slice(&payload));
    records->size = start + head_size + payload.size;
    return ST_OK;
}

static status_t read_block(struct workspace *workspace, struct slice stored, uint8_t *to, size_t size) {
    if (stored.size == size) {
        slice_copy(to, stored);
        return ST_OK;
    }
    for (size_t done = 0, made; done < size; done += made)
        TRY(segment_read(workspace, &stored, to + done, size - done, &made));
    return stored.size ? fail(ST_CORRUPT, "its compressed bytes are too many") : ST_OK;
}

static status_t read_blocks(const struct record *record, size_t first, size_t end, const struct slice *blocks,
                            const uint8_t *stored, uint8_t *to) {
    struct workspace *workspace = workspace_take();
    status_t status = workspace ? ST_OK : fail_memory();
    for (size_t block = first; block < end && status == ST_OK; block++) {
        if (blocks && !block_set_has(*blocks, block))
            continue;
        size_t size = record_plain_block_size(record, block);
        struct slice bytes = slice_of(stored, record_block_size(record, block));
        status = read_block(workspace, bytes, to ? to : workspace->discarded, size);
        stored += bytes.size;
        to = to ? to + size : NULL;
    }
    workspace_give_back(workspace);
    return status;
}

status_t coding_read(const struct record *record, const struct slice *blocks, const uint8_t *stored,
                     uint8_t *to) {
    return read_blocks(record, 0, record_block_count(record), blocks, stored, to);
}

status_t coding_read_range(const struct record *record, size_t first, size_t end, const uint8_t *stored,
                           uint8_t *to) {
    return read_blocks(record, first, end, NULL, stored, to);
}

status_t coding_append_plain(struct buffer *out, const struct record *record, uint64_t seed) {
    size_t start = out->size;
    struct record plain = record_as_plain(record);
    uint8_t *payload = record_begin(out, &plain);
    if (!payload)
        return fail_memory();
    const uint8_t *stored = record->start + record->head_size;
    status_t status = record->is_coded ? coding_read(record, NULL, stored, payload) : ST_OK;
    if (!record->is_coded)
        slice_copy(payload, slice_of(stored, record->payload_size));
    if (status == ST_OK)
        record_seal(out->data + start, seed);
    else
        out->size = start;
    return status;
}
