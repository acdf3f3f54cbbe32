#include <math.h>

#include "element.h"
#include "following.h"

/* Another number of threads moves a model's output by about 5e-5, and dither by 3e-4. */
#define TOLERANCE 1e-4L

/* Sums of squares, in a type that those of doubles cannot overflow. */
struct distance {
    long double error, norm;
    double allowed; /* for each pair; only what exceeds it counts */
};

static void add_pair(struct distance *distance, long double stored, long double fresh) {
    if (isfinite(stored) && isfinite(fresh)) {
        long double excess = fmaxl(fabsl(stored - fresh) - distance->allowed, 0);
        distance->error += excess * excess;
        distance->norm += stored * stored;
    } else if (stored != fresh && !(isnan(stored) && isnan(fresh))) {
        distance->error = INFINITY;
    }
}

static const char *judge(struct distance distance) {
    return distance.error <= TOLERANCE * TOLERANCE * distance.norm ? NULL : "floats differ by more than 1e-4";
}

static const char *compare_arrays(const pc_array *stored, const pc_array *fresh, double tolerance) {
    if (stored->dtype != fresh->dtype)
        return "the dtype differs";
    if (!slice_equal(slice_of(stored->shape, stored->ndim * sizeof(uint64_t)),
                     slice_of(fresh->shape, fresh->ndim * sizeof(uint64_t))))
        return "the shape differs";
    size_t size = pc_array_count(stored) * dtype_size(stored->dtype);
    if (slice_equal(slice_of(stored->data, size), slice_of(fresh->data, size)))
        return NULL;
    if (!dtype_is_floating(stored->dtype))
        return "integers differ";
    struct distance distance = {.allowed = stored->ndim ? tolerance : 0};
    unsigned part = dtype_part(stored->dtype);
    for (size_t i = 0; i < size / dtype_size(part); i++)
        add_pair(&distance, element_real(part, stored->data, i), element_real(part, fresh->data, i));
    return judge(distance);
}

static const char *compare(const pc_value *stored, const pc_value *fresh, double tolerance,
                           struct distance *floats);

const char *value_compare(const pc_value *stored, const pc_value *fresh, double tolerance) {
    struct distance floats = {0};
    const char *difference = compare(stored, fresh, tolerance, &floats);
    return difference ? difference : judge(floats);
}

static const char *compare_children(const pc_value *stored, const pc_value *fresh, double tolerance,
                                    struct distance *floats) {
    const pc_value *items = stored->as.children.items;
    if (stored->as.children.count != fresh->as.children.count)
        return "the length differs";
    const char *difference = NULL;
    for (size_t i = 0; i < stored->as.children.count && !difference; i++) {
        if (stored->kind == PC_DICT) {
            const pc_value *other = pc_value_field(fresh, &items[i++]);
            difference = other ? value_compare(&items[i], other, tolerance) : "the fields differ";
        } else {
            difference = compare(&items[i], &fresh->as.children.items[i], tolerance, floats);
        }
    }
    return difference;
}

/* Lone floats are added to `floats`, for the caller to judge. */
static const char *compare(const pc_value *stored, const pc_value *fresh, double tolerance,
                           struct distance *floats) {
    if (stored->kind != fresh->kind)
        return "the type differs";
    switch (stored->kind) {
    case PC_NULL:
        return NULL;
    case PC_BOOL:
    case PC_INT:
        return stored->as.integer == fresh->as.integer ? NULL : "integers differ";
    case PC_FLOAT:
    case PC_COMPLEX:
        for (int i = 0; i < (stored->kind == PC_COMPLEX ? 2 : 1); i++)
            add_pair(floats, stored->as.real[i], fresh->as.real[i]);
        return NULL;
    case PC_ARRAY:
        return compare_arrays(&stored->as.array, &fresh->as.array, tolerance);
    case PC_LIST:
    case PC_TUPLE:
    case PC_DICT:
        return compare_children(stored, fresh, tolerance, floats);
    default:
        return slice_equal(slice_of(stored->as.bytes.data, stored->as.bytes.size),
                           slice_of(fresh->as.bytes.data, fresh->as.bytes.size))
                   ? NULL
                   : "the contents differ";
    }
}
