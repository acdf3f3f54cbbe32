#include "direct.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "decode.h"
#include "files.h"

enum { USUAL_HEAD_SIZE = 512 };

void direct_release(struct direct *direct) {
    if (!direct || --direct->references)
        return;
    munmap((void *)direct->table, direct->table_size);
    close(direct->data_fd);
    free(direct);
}

static struct direct *map_table(struct answer *answer) {
    struct stat file;
    if (answer->fd_count != 2 || fstat(answer->fds[1], &file) != 0 ||
        (size_t)file.st_size < sizeof(struct hint_table))
        return NULL;
    size_t size = (size_t)file.st_size;
    const struct hint_table *table = mmap(NULL, size, PROT_READ, MAP_SHARED, answer->fds[1], 0);
    if (table == MAP_FAILED)
        return NULL;
    bool usable = table->version == HINT_LAYOUT_VERSION && table->slot_count <= UINT32_MAX &&
                  hint_table_size(table->slot_count) <= size;
    struct direct *direct = usable ? malloc(sizeof *direct) : NULL;
    if (!direct) {
        munmap((void *)table, size);
        return NULL;
    }
    *direct = (struct direct){.references = 1,
                              .generation = answer->frame.message.generation,
                              .data_fd = answer->fds[0],
                              .table = table,
                              .table_size = size};
    close(answer->fds[1]);
    answer->fd_count = 0;
    return direct;
}

static status_t ask_for_table(pc_dataset *dataset, enum effort effort, struct direct **direct) {
    struct call call = {.request = {.op = OP_OPEN, .direct = true}, .effort = effort};
    status_t status = dataset_call(dataset, &call);
    *direct = status == ST_OK ? map_table(&call.answer) : NULL;
    answer_fini(&call.answer);
    if (*direct) {
        (*direct)->references++;
        process_lock();
        struct direct *replaced = dataset->direct;
        dataset->direct = *direct;
        process_unlock();
        direct_release(replaced);
    }
    return status == ST_NO_DATASET ? ST_OK : status;
}

status_t direct_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct) {
    struct direct *dead = NULL;
    process_lock();
    if (dataset->direct && !hint_table_live(dataset->direct->table)) {
        dead = dataset->direct;
        dataset->direct = NULL;
    }
    *direct = dataset->direct;
    if (*direct)
        (*direct)->references++;
    process_unlock();
    if (*direct)
        return ST_OK;
    direct_release(dead);
    return atomic_exchange(&dataset->direct_worth_asking, false) || dead
               ? ask_for_table(dataset, effort, direct)
               : ST_OK;
}

static bool is_wanted(const struct record *layout, const struct hint *hint, pc_query query) {
    return layout->checksum == hint->checksum && record_size(layout) == hint->size &&
           slice_equal(layout->key, slice_of_bytes(query.key)) &&
           record_has_source(layout, slice_of_source(query.source));
}

static bool read_whole(const struct direct *direct, const struct hint *hint, uint64_t seed,
                       pc_record **record) {
    *record = record_new(hint->size);
    return *record && file_read_at(direct->data_fd, (*record)->bytes, hint->size, hint->offset) &&
           record_open(slice_of((*record)->bytes, hint->size), seed, &(*record)->layout);
}

static bool read_part(const struct direct *direct, const struct hint *hint, uint64_t seed,
                      struct slice blocks, pc_record **record) {
    uint8_t start[USUAL_HEAD_SIZE];
    size_t known = smaller(sizeof start, hint->size);
    struct record layout;
    if (!file_read_at(direct->data_fd, start, known, hint->offset) ||
        !record_locate(slice_of(start, known), &layout) || record_size(&layout) != hint->size ||
        !(*record = record_new(record_part_size(&layout, blocks))))
        return false;
    uint8_t *bytes = (*record)->bytes;
    known = smaller(known, layout.head_size);
    memcpy(bytes, start, known);
    if (!file_read_at(direct->data_fd, bytes + known, layout.head_size - known, hint->offset + known))
        return false;
    size_t size = layout.head_size;
    for (size_t block = 0; block < record_block_count(&layout); block++) {
        if (!block_set_has(blocks, block))
            continue;
        if (!file_read_at(direct->data_fd, bytes + size, record_block_size(&layout, block),
                          hint->offset + layout.head_size + block * RECORD_BLOCK_SIZE))
            return false;
        size += record_block_size(&layout, block);
    }
    return record_open_part(slice_of(bytes, size), seed, blocks, &(*record)->layout);
}

pc_record *direct_read(const struct direct *direct, const struct identity *identity, pc_query query,
                       enum part part, struct slice blocks) {
    struct hint hint;
    /* In this order: a table that is live now was live when it gave the hint. */
    if (!hint_find(direct->table, identity_hash_key(identity, slice_of_bytes(query.key)), &hint) ||
        !hint_table_live(direct->table))
        return NULL;
    pc_record *record = NULL;
    bool intact = part == PART_WHOLE ? read_whole(direct, &hint, identity->seed, &record)
                                     : read_part(direct, &hint, identity->seed, blocks, &record);
    if (intact && is_wanted(&record->layout, &hint, query))
        return record;
    pc_record_free(record);
    return NULL;
}
