#include "doubts.h"

#include "text.h"

void doubts_name_symbol(struct buffer *out, const json_t *code_point) {
    uint32_t c = (uint32_t)json_integer_value(code_point);
    buffer_printf(out, "U+%04X \"", c);
    utf8_append(out, c);
    buffer_append_text(out, "\"");
}

status_t doubts_refuse(const json_t *reply) {
    const json_t *warning = json_array_get(json_object_get(reply, "warnings"), 0);
    const json_t *unknown = json_array_get(json_object_get(reply, "unknown"), 0);
    if (warning)
        return fail(ST_BAD_VALUE, "%s", json_string_value(warning));
    if (!unknown)
        return ST_OK;
    SCOPED_BUFFER name = {0};
    doubts_name_symbol(&name, unknown);
    return fail(ST_BAD_VALUE, "the symbol table lacks %s; give --symbols a table that has it",
                buffer_text(&name));
}
