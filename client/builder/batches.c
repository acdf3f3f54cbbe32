#include "batches.h"

#include <stdlib.h>

enum { MIN_WINDOW = 4096, BATCHES_IN_WINDOW = 64 };

/* Whole batches, so that only the last one is short. */
static size_t window_size(const struct batches *batches) {
    size_t size = larger(batches->batch_size, 1);
    return batches->max_tokens ? larger(size, MIN_WINDOW)
                               : size * larger(MIN_WINDOW / size, BATCHES_IN_WINDOW);
}

static float length_of(const struct plan *plan, uint32_t row) {
    return plan->lengths.size ? ((const float *)plan->lengths.data)[row] : 0;
}

static int longest_first(const void *first, const void *second, void *plan) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int order = (length_of(plan, a) < length_of(plan, b)) - (length_of(plan, a) > length_of(plan, b));
    return order ? order : (a > b) - (a < b);
}

status_t batches_init(struct batches *batches) {
    batches->next_row = batches->plan->first;
    bool has_room = buffer_extend(&batches->window, window_size(batches) * sizeof(uint32_t));
    batches->window.size = 0;
    return has_room ? ST_OK : fail_memory();
}

static void fill_window(struct batches *batches) {
    const struct plan *plan = batches->plan;
    uint32_t *rows = (uint32_t *)batches->window.data;
    size_t count = 0;
    for (size_t most = window_size(batches); count < most && batches->next_row < plan_count(plan);
         batches->next_row++)
        if (plan_row(plan, batches->next_row)->state == ROW_WANTED)
            rows[count++] = (uint32_t)batches->next_row;
    qsort_r(rows, count, sizeof *rows, longest_first, (void *)plan);
    batches->window.size = count * sizeof *rows;
    batches->at = 0;
}

bool batches_next(struct batches *batches, struct task *task) {
    const uint32_t *rows = (const uint32_t *)batches->window.data;
    if (batches->at == batches->window.size / sizeof *rows)
        fill_window(batches);
    size_t rest = batches->window.size / sizeof *rows - batches->at;
    if (rest == 0)
        return false;
    if (batches->left == 0) {
        double longest = length_of(batches->plan, rows[batches->at]);
        batches->left = smaller(rest, larger(batches->batch_size, 1));
        /* The lengths are floats, and three of 0.1 are to fit into 0.3. */
        if (batches->max_tokens && longest * (double)batches->left > batches->max_tokens)
            batches->left = larger((size_t)(batches->max_tokens / longest * (1 + 1e-7)), 1);
    }
    *task = (struct task){rows[batches->at++], --batches->left > 0};
    return true;
}

void batches_fini(struct batches *batches) {
    buffer_fini(&batches->window);
}
