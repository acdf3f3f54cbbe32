#include "column_pool.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "bytes.h"
#include "process.h"

enum { PAGE_SIZE = 4096, HUGE_PAGE_SIZE = 2 << 20 };

/* Under the process lock, so that a forked child can free the columns that it has inherited. */
struct column_pool {
    size_t references; /* its owner, and each column in use */
    size_t spare;      /* how many more it would keep */
    size_t capacity;   /* for new memory: a little more than any column has needed */
    struct column *idle;
};

struct column {
    pc_column public;
    struct column_pool *pool;
    struct column *next;
    uint64_t shape[PC_MAX_DIMENSIONS + 1];
    struct buffer notes;
    void *memory;
    size_t capacity;
};

struct column_pool *column_pool_new(size_t spare) {
    struct column_pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct column_pool){.references = 1, .spare = spare};
    return pool;
}

static void destroy(struct column *column) {
    for (struct column *next; column; column = next) {
        next = column->next;
        buffer_fini(&column->notes);
        free(column->memory);
        free(column);
    }
}

void column_pool_free(struct column_pool *pool) {
    if (!pool)
        return;
    process_lock();
    struct column *idle = pool->idle;
    pool->idle = NULL;
    pool->spare = 0;
    bool is_last = --pool->references == 0;
    process_unlock();
    destroy(idle);
    if (is_last)
        free(pool);
}

void pc_column_free(pc_column *public) {
    if (!public)
        return;
    struct column *column = CONTAINER_OF(public, struct column, public);
    struct column_pool *pool = column->pool;
    pc_record_free(public->values);
    process_lock();
    bool is_kept = pool->spare && !column->notes.failed;
    column->next = is_kept ? pool->idle : NULL;
    pool->idle = is_kept ? column : pool->idle;
    pool->spare -= is_kept;
    bool is_last = --pool->references == 0;
    process_unlock();
    if (!is_kept)
        destroy(column);
    if (is_last)
        free(pool);
}

static void grow(struct column *column, size_t capacity) {
    free(column->memory);
    bool is_large = capacity >= 2 * (size_t)HUGE_PAGE_SIZE;
    if (posix_memalign(&column->memory, is_large ? PAGE_SIZE : 64, capacity) != 0)
        column->memory = NULL;
    else if (is_large)
        madvise(column->memory, capacity, MADV_HUGEPAGE);
    column->capacity = column->memory ? capacity : 0;
}

pc_column *column_new(struct column_pool *pool, size_t size, pc_room room, size_t notes_size, void **notes) {
    bool is_lent = room.data && room.size >= size;
    process_lock();
    struct column *column = pool->idle;
    pool->idle = column ? column->next : NULL;
    pool->spare += column != NULL;
    if (!is_lent && size >= pool->capacity)
        pool->capacity = size + size / 8 + 1;
    size_t capacity = pool->capacity;
    process_unlock();
    if (!column && !(column = calloc(1, sizeof *column)))
        return NULL;
    column->next = NULL;
    if (!is_lent && size >= column->capacity)
        grow(column, capacity);
    column->notes.size = 0;
    if (!(*notes = buffer_extend(&column->notes, notes_size)) || (!is_lent && !column->memory)) {
        destroy(column);
        return NULL;
    }
    column->public =
        (pc_column){.array = {.shape = column->shape, .data = is_lent ? room.data : column->memory}};
    column->pool = pool;
    process_lock();
    pool->references++;
    process_unlock();
    return &column->public;
}
