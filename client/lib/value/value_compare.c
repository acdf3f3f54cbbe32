#include <math.h>

#include "element.h"
#include "following.h"
#include "public.h"
#include "value_checks.h"

/* Another number of threads moves a model's output by about 5e-5, and dither by 3e-4. */
#define WHOLE_TOLERANCE 1e-4L
/* The same change of threads moves single columns by up to 2e-4 of their own size. */
#define PART_TOLERANCE 1e-3L
/* A near-silent part is mostly rounding noise from the rest. So it may also be off by a share of the whole's
 * size. That share is larger for a short part, where noise does not average out, and has a limit, so that a
 * huge column cannot hide the others. */
#define LONG_PART 16
#define LONG_PART_NOISE 2e-6L
#define SHORT_PART_NOISE 1e-3L
#define MOST_NOISE 1e-4L

/* Sums of squares, in a type that those of doubles cannot overflow. */
struct distance {
    long double error, norm;
    size_t count;
    long double worst; /* the most by which one pair is off, beyond PART_TOLERANCE */
    double allowed;    /* for each pair; only what exceeds it counts */
};

static void add_pair(struct distance *distance, long double stored, long double fresh) {
    if (isfinite(stored) && isfinite(fresh)) {
        long double excess = fmaxl(fabsl(stored - fresh) - distance->allowed, 0);
        distance->error += excess * excess;
        distance->norm += stored * stored;
        distance->count++;
        distance->worst = fmaxl(distance->worst, excess - PART_TOLERANCE * fabsl(stored));
    } else if (stored != fresh && !(isnan(stored) && isnan(fresh))) {
        distance->error = INFINITY;
    }
}

static long double root_mean(long double squares, size_t count) {
    return count ? sqrtl(squares / (long double)count) : 0;
}

static long double noise_of(struct distance whole, size_t part_length) {
    long double share = part_length < LONG_PART ? SHORT_PART_NOISE : LONG_PART_NOISE;
    return fminl(share * root_mean(whole.norm, whole.count), MOST_NOISE);
}

static const char *judge(struct distance whole) {
    return whole.error <= WHOLE_TOLERANCE * WHOLE_TOLERANCE * whole.norm ? NULL
                                                                         : "floats differ by more than 1e-4";
}

/* Whether each index along one axis agrees. `inner` numbers follow each other at an index. */
static bool parts_agree(const pc_array *stored, const pc_array *fresh, size_t length, size_t inner,
                        struct distance whole) {
    unsigned type = dtype_part(stored->dtype);
    size_t numbers = pc_array_count(stored) * (dtype_is_complex(stored->dtype) ? 2 : 1);
    /* One step of bfloat16 is more than PART_TOLERANCE. */
    long double tolerance = type == DTYPE_BFLOAT16 ? 0x1p-7L : PART_TOLERANCE;
    long double noise = noise_of(whole, numbers / length);
    for (size_t index = 0; index < length; index++) {
        struct distance part = {.allowed = whole.allowed};
        for (size_t start = index * inner; start < numbers; start += length * inner)
            for (size_t i = start; i < start + inner; i++)
                add_pair(&part, element_real(type, stored->data, i), element_real(type, fresh->data, i));
        if (root_mean(part.error, part.count) > tolerance * root_mean(part.norm, part.count) + noise)
            return false;
    }
    return true;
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
    const char *difference = judge(distance);
    size_t inner = size / dtype_size(part);
    for (unsigned axis = 0; axis < stored->ndim && !difference; axis++) {
        size_t length = stored->shape[axis];
        inner /= length;
        if (length > 1 && !parts_agree(stored, fresh, length, inner, distance))
            difference = "a row or a column of floats differs by more than 1e-3";
    }
    return difference;
}

static const char *compare(const pc_value *stored, const pc_value *fresh, const json_t *tolerance,
                           struct distance *floats);

const char *value_compare(const pc_value *stored, const pc_value *fresh, const json_t *tolerance) {
    struct distance floats = {0};
    const char *difference = compare(stored, fresh, tolerance, &floats);
    if (!difference)
        difference = judge(floats);
    return !difference && floats.worst > noise_of(floats, 1) ? "a float differs by more than 1e-3"
                                                             : difference;
}

static const char *compare_children(const pc_value *stored, const pc_value *fresh, const json_t *tolerance,
                                    struct distance *floats) {
    const pc_value *items = stored->as.children.items;
    if (stored->as.children.count != fresh->as.children.count)
        return "the length differs";
    const char *difference = NULL;
    for (size_t i = 0; i < stored->as.children.count && !difference; i++) {
        if (stored->kind == PC_DICT) {
            const pc_value *other = pc_value_field(fresh, &items[i++]);
            difference = other ? value_compare(&items[i], other, rounding_of_child(tolerance, stored, i))
                               : "the fields differ";
        } else {
            difference = compare(&items[i], &fresh->as.children.items[i],
                                 rounding_of_child(tolerance, stored, i), floats);
        }
    }
    return difference;
}

/* Lone floats are added to `floats`, for the caller to judge. */
static const char *compare(const pc_value *stored, const pc_value *fresh, const json_t *tolerance,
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
        return compare_arrays(&stored->as.array, &fresh->as.array, json_number_value(tolerance));
    case PC_LIST:
    case PC_TUPLE:
    case PC_DICT:
        return compare_children(stored, fresh, tolerance, floats);
    default:
        return slice_equal(slice_of_bytes(stored->as.bytes), slice_of_bytes(fresh->as.bytes))
                   ? NULL
                   : "the contents differ";
    }
}
