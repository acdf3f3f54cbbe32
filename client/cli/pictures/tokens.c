#include <inttypes.h>
#include <stdio.h>

#include "element.h"
#include "pictures.h"
#include "terminal/screen.h"
#include "text.h"

static const char *symbol_of(const json_t *symbols, uint64_t id) {
    for (void *at = json_object_iter((json_t *)symbols); at;
         at = json_object_iter_next((json_t *)symbols, at)) {
        const json_t *ids = json_object_iter_value(at);
        const json_t *first = json_is_array(ids) ? json_array_get(ids, 0) : ids;
        if (json_is_integer(first) && (uint64_t)json_integer_value(first) == id)
            return json_object_iter_key(at);
    }
    const char *listed = json_string_value(json_array_get(symbols, id));
    return listed ? listed : "?";
}

static void append_symbol(struct buffer *out, const char *symbol) {
    size_t start = out->size;
    text_append_printable(out, slice_of_text(strcmp(symbol, " ") == 0 ? "␣" : symbol));
    /* A combining mark needs something to stand on. */
    if (screen_text_width(slice_after(buffer_slice(out), start)) == 0) {
        out->size = start;
        buffer_append_text(out, "◌");
        text_append_printable(out, slice_of_text(symbol));
    }
}

static void print_rows(struct buffer *names, struct buffer *ids) {
    if (names->size) {
        screen_style(STYLE_CYAN);
        puts(buffer_text(names));
        screen_style(STYLE_PLAIN);
    }
    puts(buffer_text(ids));
    names->size = ids->size = 0;
}

void draw_tokens(const pc_array *array, const json_t *symbols) {
    SCOPED_BUFFER names = {0};
    SCOPED_BUFFER ids = {0};
    SCOPED_BUFFER name = {0};
    size_t room = screen_width();
    for (size_t i = 0; i < pc_array_count(array); i++) {
        uint64_t id = element_integer(array->dtype, array->data, i);
        char number[24];
        snprintf(number, sizeof number, dtype_is_signed(array->dtype) ? "%" PRId64 : "%" PRIu64, id);
        name.size = 0;
        if (symbols)
            append_symbol(&name, symbol_of(symbols, id));
        size_t shown = screen_text_width(buffer_slice(&name));
        size_t width = larger(shown, strlen(number));
        if (ids.size && ids.size + 1 + width > room)
            print_rows(&names, &ids);
        width += ids.size != 0;
        if (symbols)
            buffer_printf(&names, "%*s%s", (int)(width - shown), "", buffer_text(&name));
        buffer_printf(&ids, "%*s", (int)width, number);
    }
    print_rows(&names, &ids);
}
