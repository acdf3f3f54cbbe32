/* A row without a problem has a key, and is UTF-8 throughout. */
#include "manifest.h"

#include "fuzz.h"
#include "text.h"

static bool is_fit(const struct manifest_row *row) {
    bool fit = row->key.size && utf8_valid(row->key) && utf8_valid(row->text);
    for (size_t i = 0; i < row->column_count; i++)
        fit &= utf8_valid(row->columns[i].name) && utf8_valid(row->columns[i].value);
    return fit;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct manifest_options choices[] = {
        {0}, {.text_optional = true}, {.columns = "key,_,text"}, {.encoding = "latin1"}};
    struct manifest *manifest = NULL;
    if (manifest_new(fuzz_file(data, size).text, &choices[size % COUNT_OF(choices)], &manifest) == ST_OK)
        for (struct manifest_row row; manifest_next(manifest, &row) == ST_OK;)
            if (!row.problem && !is_fit(&row))
                abort();
    manifest_free(manifest);
    return 0;
}
