#include "settings_file.h"

#include "bounds.h"
#include "files.h"
#include "json_reader.h"
#include "text.h"

status_t settings_file_read(const char *path, json_t **settings) {
    SCOPED_BUFFER text = {0};
    json_auto_t *value = NULL;
    *settings = NULL;
    TRY(file_read(path, MAX_CONFIG_SIZE, &text));
    if (json_reader_parse_python(utf8_skip_mark(buffer_slice(&text)), &value) != ST_OK)
        return fail(ST_BAD_VALUE, "%s: the config is not valid JSON: %s; --config takes JSON in UTF-8",
                    QUOTE_TEXT(path), failure_text());
    if (!json_is_object(value))
        return fail(ST_BAD_VALUE, "%s: --config takes a JSON object", QUOTE_TEXT(path));
    *settings = json_incref(value);
    return ST_OK;
}
