#include "element.h"

#include <math.h>

const struct dtype_traits *dtype_traits(unsigned dtype) {
    static const struct dtype_traits traits[] = {
#define X(constant, code, size, family, name) [code] = {size, FAMILY_##family, name},
        DTYPES(X)
#undef X
    };
    return &traits[dtype < COUNT_OF(traits) ? dtype : 0];
}

static uint64_t load_bits(unsigned dtype, const void *data, size_t index) {
    size_t size = dtype_size(dtype);
    return load_le((const uint8_t *)data + index * size, size);
}

uint64_t element_integer(unsigned dtype, const void *data, size_t index) {
    uint64_t sign = dtype_is_signed(dtype) ? 1ULL << (8 * dtype_size(dtype) - 1) : 0;
    return (load_bits(dtype, data, index) ^ sign) - sign;
}

static double from_half(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = bits & 1023 ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

double element_real(unsigned dtype, const void *data, size_t index) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } element = {load_bits(dtype, data, index) << (dtype == DTYPE_BFLOAT16 ? 16 : 0)};
    if (dtype == DTYPE_FLOAT16)
        return from_half(element.bits);
    return dtype == DTYPE_FLOAT64 ? element.wide : element.narrow;
}
