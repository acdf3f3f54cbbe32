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

/* False if the number is no integer, or lies outside the dtype. */
static bool store_integer(const pc_value *number, pc_dtype dtype, uint8_t *element) {
    size_t size = pc_dtype_size(dtype);
    if (number->kind == PC_BIG_INT) {
        const uint8_t *bytes = number->as.bytes.data;
        memcpy(element, bytes, smaller(number->as.bytes.size, size));
        return dtype == PC_DTYPE_UINT64 && number->as.bytes.size == 9 && bytes[8] == 0;
    }
    double real = number->as.real[0];
    bool is_real = number->kind == PC_FLOAT || number->kind == PC_COMPLEX;
    if (is_real && (real != floor(real) || fabs(real) >= 0x1p63 ||
                    (number->kind == PC_COMPLEX && number->as.real[1] != 0)))
        return false;
    int64_t integer = is_real ? (int64_t)real : number->as.integer;
    bool is_signed = pc_dtype_name(dtype)[0] == 'i';
    size_t bits = dtype == PC_DTYPE_BOOL ? 1 : smaller(8 * size - is_signed, 63);
    store_le(element, (uint64_t)integer, size);
    return (is_signed && integer < 0 ? ~integer : integer) >> bits == 0;
}

pc_status pc_pad_element(const pc_value *number, pc_dtype dtype, uint8_t element[16]) {
    memset(element, 0, 16);
    if (number->kind == PC_NULL)
        return ST_OK;
    if (number->kind > PC_COMPLEX || !pc_dtype_size(dtype))
        return fail(ST_BAD_VALUE, "pad_value has to be a number");
    double parts[] = {number->kind >= PC_FLOAT ? number->as.real[0] : (double)number->as.integer,
                      number->kind == PC_COMPLEX ? number->as.real[1] : 0};
    bool is_half = dtype == PC_DTYPE_FLOAT16;
    bool fits = number->kind != PC_BIG_INT;
    if (is_half || dtype == PC_DTYPE_BFLOAT16)
        store_le(element, is_half ? half_of(parts[0]) : bfloat_of((float)parts[0]), 2);
    else if (dtype == PC_DTYPE_FLOAT32 || dtype == PC_DTYPE_COMPLEX64)
        memcpy(element, (float[]){(float)parts[0], (float)parts[1]}, pc_dtype_size(dtype));
    else if (dtype == PC_DTYPE_FLOAT64 || dtype == PC_DTYPE_COMPLEX128)
        memcpy(element, parts, pc_dtype_size(dtype));
    else
        fits = store_integer(number, dtype, element);
    return fits ? ST_OK
                : fail(ST_BAD_VALUE, "pad_value %g does not fit the arrays' dtype, %s", parts[0],
                       pc_dtype_name(dtype));
}
