#include "hint_fill.h"

#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
#include "hints.h"
#include "lease.h"
#include "log.h"
#include "variant_copy.h"

enum {
    CHUNK_RECORDS = 4096,
    CHUNK_MS = 20, /* a cold disk must not keep a read transaction open for long */
    QUIET_MS = 20,
    QUIET_RECORDS_PER_MS = 2000, /* a large table waits for a longer pause, as its scan costs more */
    RECORDS_AROUND_A_KEY = 32,   /* what one key's surroundings cost, in records of a scan */
};

struct fill {
    struct job job;
    struct generation *generation;
    struct buffer position;
    struct buffer keys; /* as `unhinted`; empty for a scan */
    size_t keys_done;   /* in bytes */
    uint64_t transaction;
    struct failure result; /* ST_MISS at the end */
    bool copying, was_outgrown;
    struct buffer copies;
    size_t count;
    struct {
        uint64_t key_hash;
        struct hint hint;
        size_t copy_size;
    } found[CHUNK_RECORDS];
};

struct hint hint_of(struct read_txn *txn, const struct stored *stored, const struct record *record) {
    struct hint hint = {.size = (uint32_t)stored->record.size};
    if (read_txn_offset(txn, stored, &hint.offset))
        hint.checksum = record->checksum;
    return hint;
}

void hint_offer(struct generation *generation, uint64_t key_hash, const struct hint *hint,
                struct slice record, uint64_t transaction) {
    if (generation->hints && hint->checksum &&
        !(generation->lease_count && lease_hides_hint(generation, key_hash)))
        hints_publish(generation->hints, key_hash, *hint, record, transaction);
}

static void take_record(void *context, struct read_txn *txn, const struct stored *stored) {
    struct fill *fill = context;
    const struct identity *identity = &fill->generation->variant->identity;
    struct record record;
    if (fill->count == CHUNK_RECORDS || !record_open_head(stored->record, identity->seed, &record))
        return;
    size_t start = fill->copies.size;
    if (fill->copying && stored->record.size <= HINT_MAX_COPY &&
        record_size(&record) == stored->record.size) {
        buffer_append(&fill->copies, stored->record.data, stored->record.size);
        if (!record_open(slice_after(buffer_slice(&fill->copies), start), identity->seed,
                         &(struct record){0}))
            fill->copies.size = start;
    }
    fill->found[fill->count].key_hash = identity_hash_key(identity, record.key);
    fill->found[fill->count].hint = hint_of(txn, stored, &record);
    fill->found[fill->count++].copy_size = fill->copies.size - start;
}

static status_t collect_around_keys(struct fill *fill, struct read_txn *txn, uint64_t deadline) {
    while (fill->keys_done < fill->keys.size) {
        if (fill->count >= CHUNK_RECORDS / 2 || clock_coarse_ms() > deadline)
            return ST_OK;
        const uint8_t *entry = fill->keys.data + fill->keys_done;
        size_t size;
        memcpy(&size, entry, sizeof size);
        fill->keys_done += sizeof size + size;
        TRY(read_txn_around(txn, slice_of(entry + sizeof size, size), take_record, fill));
    }
    return ST_MISS;
}

static status_t collect_hints(struct read_txn *txn, void *context) {
    struct fill *fill = context;
    fill->transaction = txn->totals.transaction;
    uint64_t deadline = clock_coarse_ms() + CHUNK_MS;
    if (fill->keys.size)
        return collect_around_keys(fill, txn, deadline);
    struct stored stored;
    do {
        TRY(read_txn_next(txn, buffer_slice(&fill->position), &stored));
        take_record(fill, txn, &stored);
    } while (fill->count < CHUNK_RECORDS && clock_coarse_ms() <= deadline);
    fill->position.size = 0;
    buffer_append(&fill->position, stored.position.data, stored.position.size);
    return buffer_status(&fill->position);
}

static void read_chunk(struct job *job) {
    struct fill *fill = CONTAINER_OF(job, struct fill, job);
    fill->count = fill->copies.size = 0;
    failure_save(&fill->result, read_txn_run(fill->generation->environment, collect_hints, fill));
}

static void publish_chunk(struct job *job) {
    struct fill *fill = CONTAINER_OF(job, struct fill, job);
    struct generation *generation = fill->generation;
    struct core *core = generation->variant->core;
    if (failure_restore(&fill->result) == ST_CORRUPT)
        variant_salvage(generation);
    for (size_t i = 0, at = 0; i < fill->count; at += fill->found[i++].copy_size) {
        struct slice copy =
            slice_of(slice_after(buffer_slice(&fill->copies), at).data, fill->found[i].copy_size);
        hint_offer(generation, fill->found[i].key_hash, &fill->found[i].hint, copy, fill->transaction);
    }
    if (fill->result.code == ST_OK && generation->hints && !core->stopping) {
        core_submit(core, LANE_READ, job);
        return;
    }
    generation->filling = false;
    /* Room for keys or copies runs out in the middle of a fill, and the next one makes more. */
    if (generation->hints && !generation->fill_due_ms && !fill->was_outgrown &&
        hints_outgrown(generation->hints, &generation->totals))
        generation->fill_due_ms = clock_ms();
    hint_fill_if_due(generation);
    generation_release(generation);
    buffer_fini(&fill->position);
    buffer_fini(&fill->keys);
    buffer_fini(&fill->copies);
    free(fill);
}

static void forget_unhinted(struct generation *generation) {
    buffer_fini(&generation->unhinted);
    generation->unhinted_count = 0;
}

static void begin_fill(struct generation *generation) {
    const struct totals *totals = &generation->totals;
    bool outgrown = hints_outgrown(generation->hints, totals);
    if (outgrown && hints_resize(generation->hints, totals) != ST_OK)
        log_line(LOG_WARNING, "%s", failure_text());
    struct fill *fill = calloc(1, sizeof *fill);
    if (!fill)
        return;
    fill->job = (struct job){.run = read_chunk, .done = publish_chunk};
    fill->copying = hints_have_copies(generation->hints);
    fill->was_outgrown = outgrown;
    fill->generation = generation_retain(generation);
    if (!outgrown && !generation->needs_scan) {
        fill->keys = generation->unhinted;
        generation->unhinted = (struct buffer){0};
    }
    forget_unhinted(generation);
    generation->needs_scan = false;
    generation->filling = true;
    generation->fill_due_ms = 0;
    core_submit(generation->variant->core, LANE_READ, &fill->job);
}

void hint_fill_if_due(struct generation *generation) {
    struct core *core = generation->variant->core;
    if (!generation->hints || generation->filling || !generation->fill_due_ms || core->stopping)
        return;
    uint64_t now = clock_ms();
    /* Writes may never go quiet, and a table that they have outgrown cannot wait for that. */
    if (now >= generation->fill_due_ms || generation->totals.records > hints_slot_count(generation->hints))
        begin_fill(generation);
    else
        core_tick_within(core, generation->fill_due_ms - now);
}

static void add_unhinted(struct generation *generation, struct slice key) {
    buffer_append(&generation->unhinted, &key.size, sizeof key.size);
    buffer_append(&generation->unhinted, key.data, key.size);
    generation->needs_scan = generation->unhinted.failed ||
                             ++generation->unhinted_count > generation->totals.records / RECORDS_AROUND_A_KEY;
    if (generation->needs_scan)
        forget_unhinted(generation);
}

void hint_fill_after_commit(struct generation *generation, const struct edit_list *lists) {
    if (!generation->hints)
        return;
    for (const struct edit_list *list = lists; list; list = list->next)
        for (size_t i = 0; i < list->count && !generation->needs_scan; i++)
            if (list->edits[i].kind != EDIT_UNMARK)
                add_unhinted(generation, list->edits[i].key);
    uint64_t scanned = generation->needs_scan ? generation->totals.records : 0;
    generation->fill_due_ms = clock_ms() + QUIET_MS + scanned / QUIET_RECORDS_PER_MS;
    hint_fill_if_due(generation);
}

void hint_fill_warn_no_table(struct generation *generation) {
    if (!generation->has_warned)
        log_line(LOG_WARNING, "reads go through the socket: %s", failure_text());
    generation->has_warned = true;
}

void hint_fill_start(struct generation *generation, int data_fd) {
    if (generation->hints || generation->damaged) {
        close(data_fd);
    } else if (hints_new(&generation->totals, data_fd, &generation->hints) == ST_OK) {
        generation->needs_scan = true;
        generation->fill_due_ms = clock_ms();
        hint_fill_if_due(generation);
    } else {
        hint_fill_warn_no_table(generation);
    }
}
