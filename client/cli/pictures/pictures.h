/* Arrays drawn on stdout, as wide as the terminal. */
#pragma once

#include <jansson.h>

#include "phonocache.h"

/* Each ID below its symbol. `symbols` is a config's list of symbols, or its map from symbols to IDs; or NULL.
 */
void draw_tokens(const pc_array *array, const json_t *symbols);
/* Real numbers over time. Zeros among positive values are gaps, as unvoiced frames are in f0. */
void draw_line(const pc_array *array);
/* An array of two dimensions, with time running to the right. */
void draw_heat_map(const pc_array *array, size_t time_axis);
/* `lengths` are sorted. */
void draw_histogram(const uint64_t *lengths, size_t count);
