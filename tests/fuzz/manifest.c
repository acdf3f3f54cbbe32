/* A row without a problem has a key, and is UTF-8 throughout. */
#include "manifest.h"

#include "fuzz.h"
#include "layouts.h"
#include "text.h"

static bool is_fit(const struct manifest_row *row) {
    bool fit = row->key.size && utf8_valid(row->key) && utf8_valid(row->text);
    for (size_t i = 0; i < row->column_count; i++)
        fit &= utf8_valid(row->columns[i].name) && utf8_valid(row->columns[i].value);
    return fit;
}

static void read_all(const char *path, const struct manifest_options *options) {
    struct manifest *manifest = NULL;
    struct buffer shown = {0};
    if (manifest_new(path, options, &manifest) == ST_OK)
        for (struct manifest_row row; manifest_next(manifest, &row) == ST_OK;) {
            if (!row.problem && !is_fit(&row))
                abort();
            shown.size = 0;
            manifest_row_describe(&row, &shown);
        }
    buffer_fini(&shown);
    manifest_free(manifest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct manifest_options choices[] = {{0},
                                                      {.text_optional = true},
                                                      {.columns = "key,_,text"},
                                                      {.encoding = "latin1", .wants_phones = true},
                                                      {.columns = "text=m.t.0", .key = "{id}:{offset}"}};
    size_t layout_count = 1;
    while (layouts[layout_count].name)
        layout_count++;
    struct path path = fuzz_file(data, size);
    struct manifest_options options = choices[size % COUNT_OF(choices)];
    read_all(path.text, &options);
    options.layout = layouts[size / COUNT_OF(choices) % layout_count].name;
    read_all(path.text, &options);
    return 0;
}
