#include "settings_file.h"

#include "bounds.h"
#include "files.h"
#include "json_reader.h"
#include "text.h"

status_t settings_file_read(const char *path, json_t **settings) {
    struct buffer text = {0};
    *settings = NULL;
    status_t status = file_read(path, MAX_CONFIG_SIZE, &text);
    if (status == ST_OK && json_reader_parse_python(utf8_skip_mark(buffer_slice(&text)), settings) != ST_OK)
        status = fail(ST_BAD_VALUE, "%s: the config is not valid JSON: %s; --config takes JSON in UTF-8",
                      QUOTE_TEXT(path), failure_text());
    if (status == ST_OK && !json_is_object(*settings)) {
        json_decref(*settings);
        *settings = NULL;
        status = fail(ST_BAD_VALUE, "%s: --config takes a JSON object", QUOTE_TEXT(path));
    }
    buffer_fini(&text);
    return status;
}
