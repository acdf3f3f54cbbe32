/* A padding value in an array's dtype. */
#include <math.h>

#include "public.h"

static uint16_t half_of(double number) {
    double size = fabs(number);
    int exponent;
    frexp(size, &exponent);
    exponent = size < 0x1p-14 ? -13 : exponent;
    double bits = isnan(size)     ? 0x7e00
                  : size >= 65520 ? 0x7c00
                                  : (exponent + 13) * 1024 + nearbyint(ldexp(size, 11 - exponent));
    return (uint16_t)((unsigned)bits | (signbit(number) ? 0x8000 : 0));
}

static uint16_t bfloat_of(float number) {
    uint64_t bits = load_le((const uint8_t *)&number, sizeof number);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16); /* to the nearest even */
}

/* Exact for any integer of 64 bits. NAN for a larger one. */
static long double real_part(const pc_value *number) {
    const uint8_t *bytes = number->as.bytes.data;
    if (number->kind == PC_BIG_INT)
        return number->as.bytes.size == 9 && bytes[8] == 0 ? (long double)load_le(bytes, 8) : NAN;
    return number->kind >= PC_FLOAT ? (long double)number->as.real[0] : (long double)number->as.integer;
}

/* False if the number is no integer, or lies outside the dtype. */
static bool store_integer(long double number, pc_dtype dtype, uint8_t *element) {
    size_t size = pc_dtype_size(dtype);
    bool is_signed = pc_dtype_name(dtype)[0] == 'i';
    long double end = dtype == PC_DTYPE_BOOL ? 2 : ldexp(1, 8 * (int)size - is_signed);
    if (number != floorl(number) || number >= end || number < (is_signed ? -end : 0))
        return false;
    store_le(element, is_signed ? (uint64_t)(int64_t)number : (uint64_t)number, size);
    return true;
}

pc_status pc_pad_element(const pc_value *number, pc_dtype dtype, uint8_t element[16]) {
    memset(element, 0, 16);
    if (number->kind == PC_NULL)
        return ST_OK;
    if (number->kind > PC_COMPLEX || !pc_dtype_size(dtype))
        return fail(ST_BAD_VALUE, "pad_value has to be a number");
    long double real = real_part(number);
    double parts[] = {(double)real, number->kind == PC_COMPLEX ? number->as.real[1] : 0};
    bool is_half = dtype == PC_DTYPE_FLOAT16;
    bool fits = number->kind != PC_BIG_INT || !isnan(real);
    if (is_half || dtype == PC_DTYPE_BFLOAT16)
        store_le(element, is_half ? half_of(parts[0]) : bfloat_of((float)parts[0]), 2);
    else if (dtype == PC_DTYPE_FLOAT32 || dtype == PC_DTYPE_COMPLEX64)
        memcpy(element, (float[]){(float)parts[0], (float)parts[1]}, pc_dtype_size(dtype));
    else if (dtype == PC_DTYPE_FLOAT64 || dtype == PC_DTYPE_COMPLEX128)
        memcpy(element, parts, pc_dtype_size(dtype));
    else
        fits = parts[1] == 0 && store_integer(real, dtype, element);
    double limit = is_half ? 65520 : dtype == PC_DTYPE_BFLOAT16 ? 0x1.ffp127 : 0x1.ffffffp127;
    bool is_narrow =
        is_half || dtype == PC_DTYPE_BFLOAT16 || dtype == PC_DTYPE_FLOAT32 || dtype == PC_DTYPE_COMPLEX64;
    for (size_t i = 0; is_narrow && i < COUNT_OF(parts); i++)
        fits &= !isfinite(parts[i]) || fabs(parts[i]) < limit;
    return fits ? ST_OK
                : fail(ST_BAD_VALUE, "pad_value %g does not fit the arrays' dtype, %s", parts[0],
                       pc_dtype_name(dtype));
}
