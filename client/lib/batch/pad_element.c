/* A padding value in an array's dtype. */
#include <math.h>

#include "cast.h"
#include "element.h"
#include "public.h"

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
    bool fits = number->kind != PC_BIG_INT || !isnan(real);
    if (dtype_is_floating(dtype))
        fits &= cast_elements(dtype_is_complex(dtype) ? DTYPE_COMPLEX128 : DTYPE_FLOAT64,
                              (const uint8_t *)parts, dtype, element, 1);
    else
        fits = parts[1] == 0 && store_integer(real, dtype, element);
    return fits ? ST_OK
                : fail(ST_BAD_VALUE, "pad_value %g does not fit the arrays' dtype, %s", parts[0],
                       pc_dtype_name(dtype));
}
