#include "value_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "console.h"
#include "element.h"

/* With the fewest digits that read back the same. */
static void print_real(double real, bool wide, const char *sign) {
    char text[40];
    for (int digits = wide ? 15 : 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (wide ? strtod(text, NULL) == real : strtof(text, NULL) == (float)real)
            break;
    }
    printf("%s%s", text[0] == '-' ? "" : sign, text);
}

static void print_element(unsigned dtype, const void *data, size_t index, bool as_json) {
    unsigned part = dtype_part(dtype);
    if (as_json && dtype_is_complex(dtype)) {
        for (size_t i = 0; i < 2; i++) {
            fputs(i ? ", " : "[", stdout);
            print_element(part, data, 2 * index + i, true);
        }
        putchar(']');
    } else if (as_json && dtype_is_floating(dtype) && !isfinite(element_real(dtype, data, index))) {
        fputs("null", stdout);
    } else if (dtype_is_signed(dtype)) {
        printf("%" PRId64, (int64_t)element_integer(dtype, data, index));
    } else if (!dtype_is_floating(dtype)) {
        printf("%" PRIu64, element_integer(dtype, data, index));
    } else if (dtype_is_complex(dtype)) {
        print_real(element_real(part, data, 2 * index), part == DTYPE_FLOAT64, "");
        print_real(element_real(part, data, 2 * index + 1), part == DTYPE_FLOAT64, "+");
        putchar('j');
    } else {
        print_real(element_real(dtype, data, index), dtype == DTYPE_FLOAT64, "");
    }
}

static void print_nested(const pc_array *array, size_t axis, size_t *index, bool as_json) {
    if (axis == array->ndim) {
        print_element(array->dtype, array->data, (*index)++, as_json);
        return;
    }
    putchar('[');
    for (size_t i = 0; pc_array_count(array) && i < array->shape[axis]; i++) {
        fputs(i ? ", " : "", stdout);
        print_nested(array, axis + 1, index, as_json);
    }
    putchar(']');
}

static void print_string(pc_bytes text) {
    console_print_json_string(slice_of(text.data, text.size));
}

static void print_bytes(pc_bytes bytes) {
    fputs("\"0x", stdout);
    for (size_t i = 0; i < bytes.size; i++)
        printf("%02x", ((const uint8_t *)bytes.data)[i]);
    putchar('"');
}

/* In hex, as a sign and a magnitude. Negating carries up to the lowest byte that is not zero. */
static void print_big_integer(pc_bytes integer) {
    const uint8_t *bytes = integer.data;
    bool negative = integer.size && bytes[integer.size - 1] >= 0x80;
    size_t lowest = 0;
    while (lowest < integer.size && !bytes[lowest])
        lowest++;
    fputs(negative ? "\"-0x" : "\"0x", stdout);
    for (size_t i = integer.size; i-- > 0;)
        printf("%02x", negative ? (uint8_t)(~bytes[i] + (i <= lowest)) : bytes[i]);
    putchar('"');
}

static void print_tree(const pc_value *value, bool as_json) {
    bool is_dict = value->kind == PC_DICT;
    switch (value->kind) {
    case PC_NULL:
        fputs("null", stdout);
        break;
    case PC_BOOL:
        fputs(value->as.integer ? "true" : "false", stdout);
        break;
    case PC_INT:
        print_element(DTYPE_INT64, &value->as.integer, 0, as_json);
        break;
    case PC_FLOAT:
    case PC_COMPLEX:
        print_element(value->kind == PC_FLOAT ? DTYPE_FLOAT64 : DTYPE_COMPLEX128, value->as.real, 0, as_json);
        break;
    case PC_STRING:
        print_string(value->as.bytes);
        break;
    case PC_BIG_INT:
        print_big_integer(value->as.bytes);
        break;
    case PC_BYTES:
        print_bytes(value->as.bytes);
        break;
    case PC_ARRAY:
        print_nested(&value->as.array, 0, &(size_t){0}, as_json);
        break;
    default:
        putchar(is_dict ? '{' : '[');
        for (size_t i = 0; i < value->as.children.count; i++) {
            if (i)
                fputs(is_dict && i % 2 ? ": " : ", ", stdout);
            const pc_value *item = &value->as.children.items[i];
            if (as_json && is_dict && i % 2 == 0 && item->kind == PC_INT)
                printf("\"%" PRId64 "\"", item->as.integer);
            else
                print_tree(item, as_json);
        }
        putchar(is_dict ? '}' : ']');
    }
}

static bool is_number_list(const pc_value *value) {
    bool numbers = value->kind == PC_LIST;
    for (size_t i = 0; numbers && i < value->as.children.count; i++)
        numbers = value->as.children.items[i].kind == PC_INT || value->as.children.items[i].kind == PC_FLOAT;
    return numbers;
}

void value_print(const pc_value *value) {
    if (value->kind == PC_ARRAY) {
        const pc_array *array = &value->as.array;
        size_t row = array->ndim ? array->shape[array->ndim - 1] : 1;
        for (size_t i = 0, count = pc_array_count(array); i < count; i++) {
            if (i)
                putchar(i % row ? ' ' : '\n');
            print_element(array->dtype, array->data, i, false);
        }
    } else if (is_number_list(value)) {
        for (size_t i = 0; i < value->as.children.count; i++) {
            fputs(i ? " " : "", stdout);
            print_tree(&value->as.children.items[i], false);
        }
    } else {
        print_tree(value, false);
    }
    putchar('\n');
}

void value_print_json(const pc_value *value) {
    print_tree(value, true);
    putchar('\n');
}
