#include "lookup.h"

#include "access.h"
#include "hint_fill.h"
#include "hints.h"
#include "marks.h"

/* Results in memory up to this size are copied on the loop. */
#define QUICK_BYTES (256 * KIB)

enum { CACHE_LINE = 64 };

static void lookup_fini(void *state) {
    struct lookup *lookup = state;
    descriptor_close(&lookup->data_fd);
    for (struct lookup_item *item = lookup->items; item < lookup->items + lookup->count; item++) {
        if (item->probe && item->probe->state == LEASE_PROBING)
            lease_end(item->probe);
        lease_release(item->probe);
        lease_release(item->pending);
    }
}

struct lease_subject lookup_subject(const struct request *request, size_t index) {
    const struct lookup *lookup = request->state;
    return (struct lease_subject){request->generation, lookup->items[index].key_hash,
                                  request->message->keys.items[index],
                                  message_source(request->message, index)};
}

status_t lookup_prepare(struct request *request) {
    const struct slices *keys = &request->message->keys;
    TRY(access_check_keys(request));
    size_t replaced = request->message->replaces.size;
    if (replaced && replaced != keys->count * sizeof(uint64_t))
        return fail(ST_BAD_ARGUMENT, "`replaces` needs a checksum for each key");
    if (request->message->part > PART_NONE)
        return fail(ST_UNSUPPORTED, "this daemon does not know that part of a record; upgrade it");
    struct lookup *lookup =
        request_state(request, sizeof *lookup + keys->count * (sizeof *lookup->items + 1), lookup_fini);
    if (!lookup)
        return fail_memory();
    const struct variant *variant = request->generation->variant;
    lookup->outcomes = (uint8_t *)(lookup->items + keys->count);
    lookup->count = keys->count;
    lookup->data_fd = -1;
    for (size_t i = 0; i < keys->count; i++) {
        lookup->items[i].key_hash = identity_hash_key(&variant->identity, keys->items[i]);
        if (request->generation->hints)
            hints_prefetch(request->generation->hints, lookup->items[i].key_hash);
        struct lease_subject subject = lookup_subject(request, i);
        struct lease *pending = request->generation->lease_count ? lease_find_filled(&subject) : NULL;
        lookup->items[i].pending = pending ? lease_retain(pending) : NULL;
    }
    return ST_OK;
}

/* Checks the blocks that the request wants, and adds them to the reply behind the head. */
static bool append_record(struct request *request, const struct record *record) {
    const struct message *message = request->message;
    struct buffer *out = &request->reply.attachment;
    size_t start = out->size;
    if (message->part == PART_NONE)
        return true;
    buffer_append(out, record->start, record->head_size);
    for (size_t block = 0; block < record_block_count(record); block++) {
        if (message->part == PART_HEAD && !block_set_has(message->blocks, block))
            continue;
        const uint8_t *bytes = record->start + record->head_size + record_block_offset(record, block);
        if (!record_block_intact(record, block, bytes)) {
            out->size = start;
            return false;
        }
        buffer_append(out, bytes, record_block_size(record, block));
    }
    return true;
}

bool lookup_accepts(const struct request *request, size_t index, const struct record *record) {
    struct slice replaces = request->message->replaces;
    uint64_t unwanted = replaces.size ? load_le(replaces.data + index * sizeof unwanted, sizeof unwanted) : 0;
    return record_has_source(record, message_source(request->message, index)) &&
           (!unwanted || record->checksum != unwanted);
}

static enum outcome judge(struct request *request, size_t index, struct slice bytes, struct record *record) {
    const struct message *message = request->message;
    if (!record_open_head(bytes, request->generation->variant->identity.seed, record) ||
        record_size(record) != bytes.size || !slice_equal(record->key, message->keys.items[index]))
        return OUTCOME_CORRUPT;
    if (!lookup_accepts(request, index, record))
        return OUTCOME_STALE;
    return append_record(request, record) ? OUTCOME_HIT : OUTCOME_CORRUPT;
}

static status_t read_stored(struct request *request, struct read_txn *txn, size_t index) {
    struct lookup *lookup = request->state;
    struct stored stored;
    status_t status = read_txn_get(txn, request->message->keys.items[index], &stored);
    uint64_t mark = 0;
    /* A put's mark outlasts a record that was lost to damage. */
    if (status == ST_MISS && txn->totals.marks.of[MARK_PUT])
        TRY(marks_of_key(txn, request->message->keys.items[index], &mark));
    if (mark_kind(mark) == MARK_PUT)
        lookup->outcomes[index] = OUTCOME_CORRUPT;
    if (status != ST_OK)
        return status == ST_MISS ? ST_OK : status;
    if (request->message->part == PART_WHOLE)
        read_txn_prefetch(&stored);
    struct record record;
    lookup->outcomes[index] = judge(request, index, stored.record, &record);
    if (lookup->outcomes[index] == OUTCOME_HIT)
        lookup->items[index].hint = hint_of(txn, &stored, &record);
    return ST_OK;
}

static status_t read_key(struct request *request, struct read_txn *txn, size_t index) {
    struct lookup *lookup = request->state;
    const struct lookup_item *item = &lookup->items[index];
    lookup->outcomes[index] = OUTCOME_MISS;
    if (item->busy)
        lookup->outcomes[index] = OUTCOME_BUSY;
    else if (item->pending)
        lookup->outcomes[index] = judge(request, index, item->pending->edit.record, &(struct record){0});
    else if (txn)
        TRY(read_stored(request, txn, index));
    else if (item->copy.size)
        lookup->outcomes[index] = judge(request, index, item->copy, &(struct record){0});
    return buffer_status(&request->reply.attachment);
}

static status_t read_keys(struct read_txn *txn, void *context) {
    struct request *request = context;
    struct lookup *lookup = request->state;
    lookup->transaction = txn ? txn->totals.transaction : 0;
    while (lookup->answered < request->message->keys.count && request->reply.attachment.size < BATCH_BYTES)
        TRY(read_key(request, txn, lookup->answered++));
    return ST_OK;
}

static status_t read_all(struct request *request) {
    struct lookup *lookup = request->state;
    struct environment *environment = request->generation->environment;
    if (lookup->wants_table && environment_share(environment, &lookup->data_fd) != ST_OK)
        lookup->data_fd = -1;
    return lookup->needs_disk ? read_txn_run(environment, read_keys, request) : read_keys(NULL, request);
}

static struct slice find_copy(const struct request *request, size_t index) {
    const struct lookup *lookup = request->state;
    const struct hints *hints = request->generation->hints;
    struct slice copy = hints ? hints_find_copy(hints, lookup->items[index].key_hash) : NO_SLICE;
    for (size_t at = 0; at < copy.size; at += CACHE_LINE)
        __builtin_prefetch(copy.data + at);
    struct record record;
    return record_locate(copy, &record) && slice_equal(record.key, request->message->keys.items[index])
               ? copy
               : NO_SLICE;
}

status_t lookup_start(struct request *request, status_t (*then)(struct request *request, status_t status)) {
    struct lookup *lookup = request->state;
    const struct generation *generation = request->generation;
    size_t bytes = 0;
    bool in_memory = true;
    for (size_t i = 0; i < lookup->count; i++) {
        struct lookup_item *item = &lookup->items[i];
        bool stored =
            !item->pending && !item->busy && generation->variant->on_disk &&
            (request->message->op != OP_ACQUIRE || key_filter_may_have(&generation->keys, item->key_hash));
        item->copy = stored && in_memory ? find_copy(request, i) : NO_SLICE;
        bytes += item->pending ? item->pending->edit.record.size : item->copy.size;
        in_memory &= !stored || item->copy.size;
        lookup->needs_disk |= stored;
    }
    bool quick = in_memory && bytes <= QUICK_BYTES;
    lookup->needs_disk &= !quick;
    /* One allocation serves the whole reply. */
    if (quick && request->message->part == PART_WHOLE && buffer_extend(&request->reply.attachment, bytes))
        request->reply.attachment.size = 0;
    /* A table's copies spare those who read through the socket a trip to another thread. */
    lookup->wants_table = lookup->needs_disk && !generation->hints && request->message->op == OP_GET &&
                          request->message->part == PART_WHOLE &&
                          generation == generation->variant->current &&
                          hints_suit_copies(&generation->totals);
    return request_offload_unless(quick, request, read_all, then);
}

static void count_outcome(struct counters *counters, enum outcome outcome) {
    counters->hits += outcome == OUTCOME_HIT;
    counters->socket_hits += outcome == OUTCOME_HIT;
    counters->misses += outcome == OUTCOME_MISS;
    counters->stale += outcome == OUTCOME_STALE;
    counters->corrupt += outcome == OUTCOME_CORRUPT;
}

status_t lookup_reply(struct request *request) {
    struct lookup *lookup = request->state;
    struct generation *generation = request->generation;
    if (lookup->data_fd >= 0)
        hint_fill_start(generation, lookup->data_fd);
    lookup->data_fd = -1;
    for (size_t i = 0; i < lookup->answered; i++) {
        hint_offer(generation, lookup->items[i].key_hash, &lookup->items[i].hint, NO_SLICE,
                   lookup->transaction);
        /* Asking whether a key is there, or for its shape, is no use of its value. */
        if (request->message->part == PART_WHOLE || request->message->blocks.size)
            count_outcome(&generation->variant->counters, lookup->outcomes[i]);
    }
    return request_reply(request,
                         &(struct message){.generation = generation->id,
                                           .outcomes = slice_of(lookup->outcomes, lookup->answered),
                                           .no_reply = request->client->holder.silent_lease != NULL});
}
