/* One record as a picture: each array in it as tokens, a line or a heat map, and all else as text. */
#include <stdio.h>

#include "description.h"
#include "pictures/pictures.h"
#include "report.h"
#include "terminal/console.h"
#include "terminal/screen.h"
#include "text.h"
#include "value_array.h"
#include "value_text.h"

struct showing {
    const struct show_options *options;
    const json_t *symbols;
};

static bool is_usual_band_count(uint64_t length) {
    static const uint64_t usual[] = {13, 23, 40, 64, 80, 100, 128, 257, 513, 1025};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        found |= length == usual[i];
    return found;
}

static void draw_array(const struct showing *showing, pc_array array) {
    uint64_t shape[PC_MAX_DIMENSIONS];
    size_t ndim = 0;
    int time_axis = -1;
    for (int i = 0; i < array.ndim; i++) {
        time_axis = i == showing->options->axis ? ndim > 0 : time_axis;
        if (array.shape[i] != 1)
            shape[ndim++] = array.shape[i];
    }
    array.ndim = (uint8_t)ndim;
    array.shape = shape;
    if (pc_array_count(&array) == 0 || ndim > 2 || dtype_is_complex(array.dtype))
        puts("no picture suits this; `phonocache get` prints it");
    else if (ndim == 2 && time_axis >= 0)
        draw_heat_map(&array, (size_t)time_axis);
    else if (ndim == 2)
        draw_heat_map(&array, is_usual_band_count(shape[0]) != is_usual_band_count(shape[1])
                                  ? is_usual_band_count(shape[0])
                                  : shape[1] > shape[0]);
    else if (!dtype_is_floating(array.dtype))
        draw_tokens(&array, showing->symbols);
    else if (ndim == 1)
        draw_line(&array);
    else
        value_print(&(pc_value){.kind = PC_ARRAY, .as.array = array});
}

static bool is_compound(const pc_value *value) {
    return value->kind == PC_ARRAY || kind_has_children(value->kind);
}

static void show_value(const struct showing *showing, const char *title, const pc_value *value) {
    bool has_fields =
        value->kind == PC_DICT || value->kind == PC_TUPLE ||
        (value->kind == PC_LIST && value->as.children.count && is_compound(value->as.children.items));
    for (size_t i = 0; has_fields && i < value_field_count(value); i++) {
        struct formatted name;
        const pc_value *field = value_field_at(value, i, &name);
        show_value(showing, FORMAT("%.2000s[%.200s]", title, name.text), field);
    }
    if (has_fields && value_field_count(value))
        return;
    screen_style(STYLE_BOLD);
    console_print(slice_of_text(title));
    screen_style(STYLE_PLAIN);
    fputs(": ", stdout);
    struct held_array held = {0};
    if (is_compound(value) && value_as_array(value, NULL, &held) == ST_OK) {
        fputs(value->kind == PC_ARRAY ? pc_dtype_name(held.array.dtype) : "list", stdout);
        for (size_t i = 0; i < held.array.ndim; i++)
            printf("%s%ju", i ? " × " : ", ", (uintmax_t)held.array.shape[i]);
        putchar('\n');
        draw_array(showing, held.array);
    } else {
        value_print(value);
    }
    held_array_fini(&held);
}

status_t report_record(pc_dataset *dataset, const char *key, const struct show_options *options) {
    pc_record *record;
    TRY(pc_get(dataset, (pc_query){.key = pc_text(key)}, &record));
    const pc_value *value = value_field(pc_record_value(record), options->field);
    json_t *config = json_loads(pc_dataset_config(dataset), JSON_ALLOW_NUL, NULL);
    if (value && options->as_json)
        value_print_json(value);
    else if (value)
        show_value(&(struct showing){options, json_object_get(config, "symbols")}, key, value);
    json_decref(config);
    pc_record_free(record);
    return value ? ST_OK : fail(ST_BAD_VALUE, "the value has no field %s", QUOTE_TEXT(options->field));
}
