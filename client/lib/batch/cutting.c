/* Cuts a run of rows into batches, for the loader's order. */
#include <math.h>

#include "loader_steps.h"

/* How many rows the packer looks at, beyond those that it takes in turn. */
enum { LOOKAHEAD = 48 };

static double length_at(const struct cutting *cutting, size_t place) {
    return cutting->lengths[cutting->rows[place]];
}

static size_t end_of_padded(const struct cutting *cutting, size_t start, size_t limit) {
    double longest = length_at(cutting, start);
    size_t end = start + 1;
    for (; end < limit; end++) {
        longest = fmax(longest, length_at(cutting, end));
        if (longest * (double)(end + 1 - start) > cutting->max_tokens)
            break;
    }
    return end;
}

/* The rows between the two places move back by one, and so keep their turn. */
static void bring_forward(const struct cutting *cutting, size_t from, size_t to) {
    int64_t row = cutting->rows[from];
    memmove(cutting->rows + to + 1, cutting->rows + to, (from - to) * sizeof row);
    cutting->rows[to] = row;
}

/* Puts at `end` the one row, or with `may_pair` the two, that best fill `*room`. Gives how many. */
static size_t fill_room(const struct cutting *cutting, size_t end, bool may_pair, double *room) {
    double lengths[LOOKAHEAD];
    size_t count = smaller(cutting->count - end, LOOKAHEAD);
    for (size_t i = 0; i < count; i++)
        lengths[i] = length_at(cutting, end + i);
    double best = -1;
    size_t first = 0;
    size_t second = 0;
    for (size_t i = 0; i < count && best < *room; i++)
        for (size_t j = i; lengths[i] <= *room && j < (may_pair ? count : i + 1); j++) {
            double sum = lengths[i] + (j > i ? lengths[j] : 0);
            if (sum <= *room && sum > best) {
                best = sum;
                first = i;
                second = j;
            }
        }
    if (best < 0)
        return 0;
    bring_forward(cutting, end + first, end);
    if (second > first)
        bring_forward(cutting, end + second, end + 1);
    *room -= best;
    return 1 + (second > first);
}

/* Rows are taken in turn while they fit. The last of those then competes with the rows ahead. */
static size_t end_of_packed(const struct cutting *cutting, size_t start, size_t limit) {
    double room = cutting->max_tokens - length_at(cutting, start);
    size_t end = start + 1;
    while (end < limit && length_at(cutting, end) <= room)
        room -= length_at(cutting, end++);
    if (end == limit)
        return end;
    if (end > larger(start + 1, cutting->begun))
        room += length_at(cutting, --end);
    for (size_t taken = 1; taken && end < limit; end += taken)
        taken = fill_room(cutting, end, end + 1 < limit, &room);
    return end;
}

size_t cutting_run(const struct cutting *cutting, int64_t *bounds) {
    size_t count = 0;
    bounds[0] = 0;
    for (size_t start = 0; start < cutting->count; bounds[++count] = (int64_t)start) {
        size_t limit = start + smaller(cutting->batch_size, cutting->count - start);
        start = cutting->packs ? end_of_packed(cutting, start, limit) : end_of_padded(cutting, start, limit);
    }
    return count;
}
