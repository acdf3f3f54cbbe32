#include "direct.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "decode.h"

enum {
    USUAL_HEAD_SIZE = 1536,   /* with a checksum for each of many small blocks */
    SMALL_RECORD_SIZE = 8192, /* to copy it costs less than a second system call */
};

void direct_release(struct direct *direct) {
    if (!direct || --direct->references)
        return;
    munmap((void *)direct->table, direct->table_size);
    close(direct->data_fd);
    free(direct);
}

struct direct *direct_new(struct answer *answer) {
    struct stat file;
    if (answer->fd_count != 2 || fstat(answer->fds[1], &file) != 0 ||
        (size_t)file.st_size < sizeof(struct hint_table))
        return NULL;
    size_t size = (size_t)file.st_size;
    const struct hint_table *table = mmap(NULL, size, PROT_READ, MAP_SHARED, answer->fds[1], 0);
    if (table == MAP_FAILED)
        return NULL;
    bool usable = table->version == HINT_LAYOUT_VERSION && table->slot_count <= UINT32_MAX &&
                  table->copies_size <= size &&
                  hint_table_size(table->slot_count, table->copies_size) <= size;
    struct direct *direct = usable ? malloc(sizeof *direct) : NULL;
    if (!direct) {
        munmap((void *)table, size);
        return NULL;
    }
    *direct = (struct direct){.references = 1,
                              .generation = answer->frame.message.generation,
                              .origin = answer->directory_id,
                              .data_fd = answer->fds[0],
                              .table = table,
                              .table_size = size};
    close(answer->fds[1]);
    answer->fd_count = 0;
    return direct;
}

static bool is_wanted(const struct record *layout, const struct hint *hint, pc_query query) {
    return layout->checksum == hint->checksum && record_size(layout) == hint->size &&
           record_answers(layout, query);
}

static bool find_hint(const struct direct_reader *reader, pc_query query, struct hint *hint) {
    const struct hint_table *table = reader->direct->table;
    /* In this order: a table that is live now was live when it gave the hint. */
    return hint_find(table, identity_hash_key(reader->identity, slice_of_bytes(query.key)), hint) &&
           hint_table_live(table);
}

static void advise(const struct direct_reader *reader, uint64_t offset, size_t size) {
    posix_fadvise(reader->direct->data_fd, (off_t)offset,
                  (off_t)(reader->wants_payloads ? size : smaller(size, USUAL_HEAD_SIZE)),
                  POSIX_FADV_WILLNEED);
}

void direct_advise(struct direct_reader *reader) {
    reader->advised = true;
    struct hint next;
    for (size_t i = 0; i < reader->ahead_count; i++)
        if (find_hint(reader, reader->ahead[i], &next) && !(next.offset & HINT_IN_TABLE))
            advise(reader, next.offset, next.size);
}

/* If the bytes are not all in memory, the disk gets the whole batch at once. */
static bool read_at(struct direct_reader *reader, void *to, size_t size, uint64_t offset) {
    struct direct *direct = reader->direct;
    if (reader->ahead_count && !reader->advised && !direct->always_waits) {
        ssize_t done = preadv2(direct->data_fd, &(struct iovec){to, size}, 1, (off_t)offset, RWF_NOWAIT);
        if (done == (ssize_t)size)
            return true;
        if (done < 0 && errno != EAGAIN) {
            direct->always_waits = true;
        } else {
            advise(reader, offset, size);
            direct_advise(reader);
        }
    }
    return file_read_at(direct->data_fd, to, size, offset);
}

static bool read_whole(struct direct_reader *reader, const struct hint *hint, pc_record **record) {
    return (*record = record_new(hint->size)) &&
           read_at(reader, (*record)->bytes, hint->size, hint->offset) &&
           record_open(slice_of((*record)->bytes, hint->size), reader->identity->seed, &(*record)->layout);
}

static bool read_head(struct direct_reader *reader, const struct hint *hint, pc_record **record) {
    uint8_t start[USUAL_HEAD_SIZE];
    size_t known = smaller(sizeof start, hint->size);
    struct record layout;
    if (!read_at(reader, start, known, hint->offset) || !record_locate(slice_of(start, known), &layout) ||
        record_size(&layout) != hint->size || !(*record = record_new(layout.head_size)))
        return false;
    uint8_t *bytes = (*record)->bytes;
    known = smaller(known, layout.head_size);
    memcpy(bytes, start, known);
    return file_read_at(reader->direct->data_fd, bytes + known, layout.head_size - known,
                        hint->offset + known) &&
           record_open_head(slice_of(bytes, layout.head_size), reader->identity->seed, &(*record)->layout);
}

bool direct_read_blocks(struct direct_reader *reader, const struct record *head, uint64_t payload_at,
                        size_t first, size_t end, uint8_t *to) {
    size_t start = record_block_offset(head, first);
    bool intact = read_at(reader, to, record_block_offset(head, end) - start, payload_at + start);
    for (size_t block = first; intact && block < end; block++)
        intact = record_block_intact(head, block, to + record_block_offset(head, block) - start);
    return intact;
}

/* Puts the head and the blocks in the place of the head alone. */
static bool read_blocks(struct direct_reader *reader, const struct hint *hint, struct slice blocks,
                        pc_record **record) {
    const struct record *head = &(*record)->layout;
    pc_record *part = record_new(record_part_size(head, blocks));
    if (!part)
        return false;
    uint8_t *to = slice_copy(part->bytes, slice_of(head->start, head->head_size));
    bool intact = record_locate(slice_of(part->bytes, head->head_size), &part->layout);
    for (size_t first = 0, end; intact && block_set_next_run(blocks, record_block_count(head), &first, &end);
         first = end) {
        intact = direct_read_blocks(reader, head, hint->offset + head->head_size, first, end, to);
        to += record_block_offset(head, end) - record_block_offset(head, first);
    }
    pc_record_free(*record);
    *record = part;
    return intact;
}

static pc_record *take_copy(struct slice copy) {
    pc_record *record = copy.size ? record_new(copy.size) : NULL;
    if (record)
        slice_copy(record->bytes, copy);
    return record;
}

static bool copy_intact(pc_record *record, const struct hint *hint, uint64_t seed) {
    return record && record_open(slice_of(record->bytes, hint->size), seed, &record->layout);
}

static pc_record *keep_if_wanted(pc_record *record, bool intact, const struct hint *hint, pc_query query) {
    if (intact && is_wanted(&record->layout, hint, query))
        return record;
    pc_record_free(record);
    return NULL;
}

static pc_record *read_hinted(struct direct_reader *reader, const struct hint *hint, pc_query query,
                              enum part part, struct slice blocks) {
    pc_record *record = NULL;
    bool intact;
    if (hint->offset & HINT_IN_TABLE) {
        intact = copy_intact(record = take_copy(hint_copy(reader->direct->table, hint)), hint,
                             reader->identity->seed);
        if (intact && blocks.size)
            record_keep_blocks(record, blocks);
    } else if (part == PART_WHOLE) {
        intact = read_whole(reader, hint, &record);
    } else {
        intact =
            read_head(reader, hint, &record) && (!blocks.size || read_blocks(reader, hint, blocks, &record));
    }
    return keep_if_wanted(record, intact, hint, query);
}

pc_record *direct_read(struct direct_reader *reader, pc_query query, enum part part, struct slice blocks) {
    struct hint hint;
    return find_hint(reader, query, &hint) ? read_hinted(reader, &hint, query, part, blocks) : NULL;
}

pc_record *direct_read_head(struct direct_reader *reader, pc_query query, uint64_t *payload_at) {
    struct hint hint;
    if (!find_hint(reader, query, &hint))
        return NULL;
    bool is_small = hint.offset & HINT_IN_TABLE || hint.size <= SMALL_RECORD_SIZE;
    pc_record *record = read_hinted(reader, &hint, query, is_small ? PART_WHOLE : PART_HEAD, NO_SLICE);
    *payload_at = record && !is_small ? hint.offset + record->layout.head_size : 0;
    return record;
}

pc_record *direct_read_copy(struct direct *const *current, uint64_t origin, const struct identity *identity,
                            pc_query query) {
    struct hint hint = {0};
    pc_record *record = NULL;
    /* The lock keeps the table mapped, for less than a reference would cost. */
    process_lock();
    struct direct_reader reader = {.direct = *current, .identity = identity};
    if (reader.direct && reader.direct->origin == origin && find_hint(&reader, query, &hint))
        record = take_copy(hint_copy(reader.direct->table, &hint));
    process_unlock();
    return keep_if_wanted(record, copy_intact(record, &hint, identity->seed), &hint, query);
}
