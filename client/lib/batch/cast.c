/* Elements pass in chunks through int64, float or double. Each loop is over one pair of types, so that the
 * compiler can vectorise it. */
#include "cast.h"

#include <math.h>

#include "element.h"

enum { CHUNK = 512 };

/* A record in a buffer may start at any byte. */
#define UNALIGNED_TYPE(type) typedef type __attribute__((aligned(1), may_alias)) unaligned_##type;
UNALIGNED_TYPE(int8_t)
UNALIGNED_TYPE(int16_t)
UNALIGNED_TYPE(int32_t)
UNALIGNED_TYPE(int64_t)
UNALIGNED_TYPE(uint8_t)
UNALIGNED_TYPE(uint16_t)
UNALIGNED_TYPE(uint32_t)
UNALIGNED_TYPE(uint64_t)
UNALIGNED_TYPE(float)
UNALIGNED_TYPE(double)

union single {
    uint32_t bits;
    float real;
};

static inline float from_half(uint32_t half) {
    union single size = {(half & 0x7fff) << 13};
    size.real = (half & 0x7c00) == 0x7c00 ? (union single){size.bits | 0x7f800000}.real
                : half & 0x7c00           ? (union single){size.bits + (112U << 23)}.real
                                          : (float)(half & 0x3ff) * 0x1p-24F;
    return (union single){size.bits | (half & 0x8000) << 16}.real;
}

/* These two round to the nearest even. */
static inline uint16_t to_half(float real) {
    uint32_t bits = (union single){.real = real}.bits;
    uint32_t size = bits & 0x7fffffff;
    uint32_t tiny = (union single){.real = fabsf(real) + 0.5F}.bits - 0x3f000000;
    uint32_t normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t half = size > 0x7f800000    ? 0x7e00
                    : size >= 143U << 23 ? 0x7c00
                    : size < 113U << 23  ? tiny
                                         : normal;
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

static inline uint16_t to_bfloat(float real) {
    uint32_t bits = (union single){.real = real}.bits;
    return (uint16_t)(isnan(real) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#define EACH(type, written) \
    for (size_t i = 0; i < count; i++) \
    ((unaligned_##type *)out)[i] = (type)(written)

#define READ(type) (((const unaligned_##type *)in)[i])

#define WIDEN_CASE(dtype, wide, read) \
    case DTYPE_##dtype: \
        EACH(wide, read); \
        return;

#define WIDEN_FUNCTION(wide, real_cases) \
    static void widen_to_##wide(unsigned from, const void *restrict in, void *restrict out, size_t count) { \
        switch (from) { \
            WIDEN_CASE(INT8, wide, (int)READ(int8_t)) \
            WIDEN_CASE(INT16, wide, READ(int16_t)) \
            WIDEN_CASE(INT32, wide, READ(int32_t)) \
            WIDEN_CASE(INT64, wide, READ(int64_t)) \
            WIDEN_CASE(UINT16, wide, READ(uint16_t)) \
            WIDEN_CASE(UINT32, wide, READ(uint32_t)) \
            WIDEN_CASE(UINT64, wide, READ(uint64_t)) \
            real_cases default : EACH(wide, READ(uint8_t)); \
        } \
    }

#define REAL_CASES(wide) \
    WIDEN_CASE(FLOAT16, wide, from_half(READ(uint16_t))) \
    WIDEN_CASE(BFLOAT16, wide, (union single){(uint32_t)READ(uint16_t) << 16}.real) \
    WIDEN_CASE(FLOAT32, wide, READ(float))

WIDEN_FUNCTION(int64_t, )
WIDEN_FUNCTION(float, REAL_CASES(float))
WIDEN_FUNCTION(double, REAL_CASES(double) WIDEN_CASE(FLOAT64, double, READ(double)))

static void narrow_integers(const int64_t *in, unsigned to, void *out, size_t count) {
    if (to == DTYPE_BOOL)
        EACH(uint8_t, in[i] != 0);
    else if (dtype_size(to) == 1)
        EACH(uint8_t, in[i]);
    else if (dtype_size(to) == 2)
        EACH(uint16_t, in[i]);
    else if (dtype_size(to) == 4)
        EACH(uint32_t, in[i]);
    else
        EACH(uint64_t, in[i]);
}

static bool cast_integers(unsigned from, const uint8_t *in, unsigned to, uint8_t *out, size_t count) {
    bool holds_all = dtype_is_signed(to) && (dtype_is_signed(from) || dtype_size(from) < 8);
    if (to == DTYPE_INT64 && holds_all) {
        widen_to_int64_t(from, in, out, count);
        return true;
    }
    int64_t wide[CHUNK];
    widen_to_int64_t(from, in, wide, count);
    narrow_integers(wide, to, out, count);
    /* A value fits if it has no bit beyond the dtype's, once the least value has been moved to 0. */
    size_t bits = 8 * dtype_size(to);
    uint64_t shift = holds_all ? 1ULL << (bits - 1) : 0;
    size_t usable = bits - (dtype_is_signed(to) && !holds_all);
    uint64_t seen = 0;
    for (size_t i = 0; i < count; i++)
        seen |= (uint64_t)wide[i] + shift;
    return to == DTYPE_BOOL ||
           (usable == 64 ? !dtype_is_signed(from) || seen >> 63 == 0 : seen >> usable == 0);
}

static bool narrow_floats(const float *in, unsigned to, void *out, size_t count) {
    float limit = to == DTYPE_FLOAT16 ? 65520 : 0x1.ffp127F;
    int overflows = 0;
    for (size_t i = 0; i < count; i++)
        overflows |= (fabsf(in[i]) >= limit) & (fabsf(in[i]) < INFINITY);
    if (to == DTYPE_FLOAT16)
        EACH(uint16_t, to_half(in[i]));
    else
        EACH(uint16_t, to_bfloat(in[i]));
    return !overflows;
}

/* Toward zero, with the last bit set if anything is lost. To round that again is as good as rounding once. */
static float round_to_odd(double real) {
    union single near = {.real = (float)real};
    if (isfinite(real) && near.real != real)
        near.bits = (near.bits - (fabsf(near.real) > fabs(real))) | 1;
    return near.real;
}

static bool narrow_doubles(const double *in, unsigned to, void *out, size_t count) {
    if (to == DTYPE_FLOAT32) {
        int overflows = 0;
        for (size_t i = 0; i < count; i++)
            overflows |= (fabs(in[i]) >= 0x1.ffffffp127) & (fabs(in[i]) < INFINITY);
        EACH(float, in[i]);
        return !overflows;
    }
    if (dtype_is_floating(to)) {
        float floats[CHUNK];
        for (size_t i = 0; i < count; i++)
            floats[i] = round_to_odd(in[i]);
        return narrow_floats(floats, to, out, count);
    }
    int64_t integers[CHUNK];
    double end = ldexp(1, 8 * (int)dtype_size(to) - dtype_is_signed(to));
    for (size_t i = 0; i < count; i++) {
        double whole = to == DTYPE_BOOL ? in[i] != 0 : trunc(in[i]);
        if (!(whole < end && whole >= (dtype_is_signed(to) ? -end : 0)))
            return false;
        integers[i] = whole < 0 ? (int64_t)whole : (int64_t)(uint64_t)whole;
    }
    narrow_integers(integers, to, out, count);
    return true;
}

static bool cast_chunk(unsigned from, const uint8_t *in, unsigned to, uint8_t *out, size_t count) {
    if (!dtype_is_floating(from) && !dtype_is_floating(to))
        return cast_integers(from, in, to, out, count);
    if (to == DTYPE_FLOAT64) {
        widen_to_double(from, in, out, count);
        return true;
    }
    if (from == DTYPE_FLOAT64 || !dtype_is_floating(to)) {
        double wide[CHUNK];
        widen_to_double(from, in, wide, count);
        return narrow_doubles(wide, to, out, count);
    }
    float wide[CHUNK];
    widen_to_float(from, in, to == DTYPE_FLOAT32 ? (void *)out : wide, count);
    return to == DTYPE_FLOAT32 || narrow_floats(wide, to, out, count);
}

bool cast_is_possible(unsigned from, unsigned to) {
    return dtype_size(from) && dtype_size(to) && dtype_is_complex(from) == dtype_is_complex(to);
}

bool cast_elements(unsigned from, const uint8_t *in, unsigned to, uint8_t *out, size_t count) {
    if (from == to) {
        slice_copy(out, slice_of(in, count * dtype_size(to)));
        return true;
    }
    count *= dtype_is_complex(from) ? 2 : 1;
    from = dtype_part(from);
    to = dtype_part(to);
    size_t in_size = dtype_size(from);
    size_t out_size = dtype_size(to);
    for (size_t done = 0; done < count; done += CHUNK)
        if (!cast_chunk(from, in + done * in_size, to, out + done * out_size, smaller(CHUNK, count - done)))
            return false;
    return true;
}
