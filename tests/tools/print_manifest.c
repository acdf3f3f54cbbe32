/* Prints a manifest's layout, then each row as a line of JSON. Notes go to stderr. Exits with 1 if a row has
   a problem, with 2 for a bad option, and with 3 if the file cannot be read. */
#include <jansson.h>
#include <stdio.h>

#include "manifest.h"

static json_t *string_of(struct slice text) {
    return json_stringn(text.size ? (const char *)text.data : "", text.size);
}

static void print_row(const struct manifest_row *row) {
    json_t *columns = json_object();
    for (size_t i = 0; i < row->column_count; i++) {
        struct manifest_column column = row->columns[i];
        json_t *name = string_of(column.name);
        json_object_set_new(columns, json_string_value(name),
                            column.is_json ? json_loadb((const char *)column.value.data, column.value.size,
                                                        JSON_DECODE_ANY, NULL)
                                           : string_of(column.value));
        json_decref(name);
    }
    json_t *object = json_pack("{sI so so ss? so}", "line", (json_int_t)row->line, "key", string_of(row->key),
                               "text", string_of(row->text), "problem", row->problem, "columns", columns);
    json_dumpf(object, stdout, 0);
    putchar('\n');
    json_decref(object);
}

int main(int count, char **words) {
    struct manifest_options options = {0};
    const char *path = "-";
    for (int i = 1; i < count; i++) {
        if (strcmp(words[i], "--columns") == 0 && i + 1 < count)
            options.columns = words[++i];
        else if (strcmp(words[i], "--layout") == 0 && i + 1 < count)
            options.layout = words[++i];
        else if (strcmp(words[i], "--key") == 0 && i + 1 < count)
            options.key = words[++i];
        else if (strcmp(words[i], "--ipa") == 0)
            options.wants_phones = true;
        else if (strcmp(words[i], "--encoding") == 0 && i + 1 < count)
            options.encoding = words[++i];
        else if (strcmp(words[i], "--no-text") == 0)
            options.text_optional = true;
        else if (strcmp(words[i], "--check-text-last") == 0)
            options.defers_text_check = true;
        else
            path = words[i];
    }
    struct manifest *manifest;
    struct manifest_row row;
    bool has_problem = false;
    status_t status = manifest_new(path, &options, &manifest);
    if (status == ST_OK) {
        puts(manifest_layout(manifest));
        if (manifest_notes(manifest).size)
            fwrite(manifest_notes(manifest).data, manifest_notes(manifest).size, 1, stderr);
    }
    while (status == ST_OK && (status = manifest_next(manifest, &row)) == ST_OK) {
        print_row(&row);
        has_problem |= row.problem != NULL;
    }
    if (status == ST_MISS)
        status = manifest_check_text(manifest);
    manifest_free(manifest);
    if (status == ST_OK)
        return has_problem;
    fprintf(stderr, "%s\n", failure_text());
    return status == ST_BAD_ARGUMENT ? 2 : 3;
}
