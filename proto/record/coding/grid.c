#include "grid.h"

#include <float.h>

/* Both parts of a complex number may be off at once. */
static double largest_error(unsigned dtype, double tolerance) {
    return dtype_is_complex(dtype) ? tolerance / 2 : tolerance;
}

double grid_step(unsigned dtype, double tolerance) {
    unsigned part = dtype_part(dtype);
    double step = fmin(2 * largest_error(dtype, tolerance), part == DTYPE_FLOAT16 ? 0x1p15 : 0x1p100);
    double finest = part == DTYPE_FLOAT64 ? DBL_MIN : part == DTYPE_FLOAT16 ? 0x1p-14 : FLT_MIN;
    if (!dtype_is_floating(dtype) || step < finest)
        return 0;
    /* With so few digits, only a power of two has multiples that need no second rounding. */
    if (dtype_size(part) == 2)
        return ldexp(1, ilogb(step));
    return part == DTYPE_FLOAT32 ? (float)step : step;
}

ALWAYS_INLINE bool round_all(unsigned part, size_t width, uint8_t *data, size_t size, double step,
                             double error) {
    bool moved = false;
    for (size_t at = 0; at < size; at += width) {
        uint64_t bits = load_le(data + at, width);
        double real = grid_real(part, bits);
        int64_t index;
        bool is_near = grid_index(part, real, step, &index);
        uint64_t rounded = grid_bits(part, index, step);
        if (is_near && fabs(grid_real(part, rounded) - real) <= error) {
            store_le(data + at, rounded, width);
            moved |= rounded != bits;
        }
    }
    return moved;
}

bool grid_round(unsigned dtype, uint8_t *data, size_t size, double tolerance) {
    double step = grid_step(dtype, tolerance);
    double error = largest_error(dtype, tolerance);
    if (step == 0)
        return false;
    switch (dtype_part(dtype)) {
    case DTYPE_FLOAT32:
        return round_all(DTYPE_FLOAT32, 4, data, size, step, error);
    case DTYPE_FLOAT64:
        return round_all(DTYPE_FLOAT64, 8, data, size, step, error);
    default:
        return round_all(dtype, 2, data, size, step, error);
    }
}
