/* A grid is the multiples of one step, as a float dtype holds them. A tolerance rounds floats to a grid, and
 * a float that lies on it is coded as its index. */
#pragma once

#include <math.h>

#include "element.h"

/* The step for an array of this dtype; 0 if it holds no floats, or none that fine. */
double grid_step(unsigned dtype, double tolerance);

/* Below, `part` is a real dtype. These are inlined so that a loop over one dtype can be vectorised. */

static inline double grid_real(unsigned part, uint64_t bits) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } element = {bits};
    if (part == DTYPE_FLOAT32)
        return element.narrow;
    return part == DTYPE_FLOAT64 ? element.wide : element_real(part, &(uint64_t){bits}, 0);
}

/* False for NaN, infinity, and a float so large that it is no finer than the grid. */
static inline bool grid_index(unsigned part, double real, double step, int64_t *index) {
    const double drops_fraction = 0x1.8p52;
    double steps = real / step;
    bool is_near = fabs(steps) < (part == DTYPE_FLOAT64 ? 0x1p48 : 0x1p22);
    *index = is_near ? (int64_t)(steps + drops_fraction - drops_fraction) : 0;
    return is_near;
}

/* One multiplication, whose result is never subnormal, so that every CPU gives the same bits. */
static inline uint32_t grid_narrow_bits(unsigned part, int32_t index, float step) {
    float real = (float)index * step;
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    if (part == DTYPE_FLOAT16)
        return index ? (bits >> 16 & 0x8000) | ((bits - (112U << 23)) >> 13 & 0x7fff) : 0;
    return part == DTYPE_BFLOAT16 ? bits >> 16 : bits;
}

static inline uint64_t grid_bits(unsigned part, int64_t index, double step) {
    if (part != DTYPE_FLOAT64)
        return grid_narrow_bits(part, (int32_t)index, (float)step);
    double real = (double)index * step;
    return load_le((const uint8_t *)&real, sizeof real);
}

/* Moves each float to the nearest point of the grid, unless that is more than half a step away. True if any
 * moved. */
bool grid_round(unsigned dtype, uint8_t *data, size_t size, double tolerance);
