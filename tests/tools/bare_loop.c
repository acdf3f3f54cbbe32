/* The floor under a loader: pread into the batch's row, a checksum, and padding. Prints the seconds of its
 * second pass.
 *
 * Usage: bare_loop DATA PLAN THREADS. The plan has an offset and a size, as uint64, for each of 32 rows of
 * each batch. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "checksum.h"
#include "clock.h"
#include "files.h"

enum { ROWS = 32, MAX_BATCHES = 4096, MAX_THREADS = 16, ROOM = 32 << 20 };

static struct row {
    uint64_t offset, size;
} plan[MAX_BATCHES][ROWS];
static size_t batches;
static _Atomic size_t next;
static _Atomic uint64_t sum;
static int data;

static void *work(void *room) {
    for (size_t batch; (batch = next++) < batches;) {
        size_t longest = 0;
        for (size_t row = 0; row < ROWS; row++)
            longest = larger(longest, plan[batch][row].size);
        uint8_t *to = room;
        for (const struct row *row = plan[batch]; row < plan[batch] + ROWS; row++, to += longest) {
            if (longest * ROWS > ROOM || !file_read_at(data, to, row->size, row->offset))
                abort();
            sum ^= checksum_64(slice_of(to, row->size), 0);
            memset(to + row->size, 0, longest - row->size);
        }
    }
    return NULL;
}

int main(int count, char **words) {
    FILE *file = count == 4 ? fopen(words[2], "rb") : NULL;
    if (!file)
        return 2;
    batches = fread(plan, sizeof *plan, MAX_BATCHES, file);
    fclose(file);
    data = open(words[1], O_RDONLY);
    size_t threads = smaller(strtoul(words[3], NULL, 10), MAX_THREADS);
    uint8_t *rooms = mmap(NULL, threads * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(rooms, threads * ROOM, MADV_HUGEPAGE);
    uint64_t start = 0;
    for (int pass = 0; pass < 2; pass++) {
        pthread_t started[MAX_THREADS];
        next = 0;
        start = clock_ns(CLOCK_MONOTONIC);
        for (size_t i = 0; i < threads; i++)
            pthread_create(&started[i], NULL, work, rooms + i * ROOM);
        for (size_t i = 0; i < threads; i++)
            pthread_join(started[i], NULL);
    }
    printf("%f\n", (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9);
    return 0;
}
