/* How long a dataset's records are, from their shapes alone. */
#include <stdlib.h>

#include "bounds.h"
#include "identity.h"
#include "pictures/pictures.h"
#include "report.h"
#include "terminal/console.h"
#include "text.h"
#include "value_array.h"

enum { GROUP_SIZE = 256, EXTREMES = 3 };

struct extreme {
    uint64_t length;
    char key[MAX_KEY_SIZE];
    size_t key_size;
};

struct survey {
    struct show_options options;
    char chosen_field[MAX_KEY_SIZE + 1];
    struct buffer lengths;
    uint64_t others;                      /* records without such an array */
    struct extreme extremes[2][EXTREMES]; /* the shortest, and the longest */
    char keys[GROUP_SIZE][MAX_KEY_SIZE];
    pc_query queries[GROUP_SIZE];
    size_t waiting;
};

static size_t count_of(const struct survey *survey) {
    return survey->lengths.size / sizeof(uint64_t);
}

/* Gives the number of dimensions, or 0 if the value has no such array or list. */
static size_t shape_of(const struct survey *survey, const pc_record *record,
                       uint64_t shape[PC_MAX_DIMENSIONS]) {
    const pc_value *value = record ? value_field(pc_record_value(record), survey->options.field) : NULL;
    if (value && value->kind == PC_LIST)
        shape[0] = value->as.children.count;
    if (!value || value->kind != PC_ARRAY)
        return value && value->kind == PC_LIST;
    memcpy(shape, value->as.array.shape, value->as.array.ndim * sizeof *shape);
    return value->as.array.ndim;
}

/* The first records decide which field is meant, and which axis is time: the first that varies. */
static void guess(struct survey *survey, pc_record *const *records) {
    const pc_value *value = records[0] ? pc_record_value(records[0]) : NULL;
    bool has_fields = value && (value->kind == PC_DICT || value->kind == PC_TUPLE);
    for (size_t i = 0; has_fields && !survey->options.field && i < value_field_count(value); i++) {
        struct formatted name;
        pc_kind kind = value_field_at(value, i, &name)->kind;
        if (kind == PC_ARRAY || kind == PC_LIST)
            survey->options.field = memcpy(survey->chosen_field, name.text, strlen(name.text) + 1);
    }
    uint64_t first[PC_MAX_DIMENSIONS];
    uint64_t shape[PC_MAX_DIMENSIONS];
    size_t ndim = shape_of(survey, records[0], first);
    for (size_t axis = 0; axis < ndim && survey->options.axis < 0; axis++)
        for (size_t i = 1; i < survey->waiting; i++)
            if (shape_of(survey, records[i], shape) == ndim && shape[axis] != first[axis])
                survey->options.axis = (int)axis;
    survey->options.axis += survey->options.axis < 0;
}

static void add_length(struct survey *survey, pc_bytes key, uint64_t length) {
    for (size_t end = 0; end < 2; end++) {
        struct extreme *list = survey->extremes[end];
        size_t at = smaller(count_of(survey), EXTREMES);
        while (at && (end ? length > list[at - 1].length : length < list[at - 1].length))
            at--;
        if (at == EXTREMES)
            continue;
        memmove(list + at + 1, list + at, (EXTREMES - 1 - at) * sizeof *list);
        list[at].length = length;
        list[at].key_size = key.size;
        memcpy(list[at].key, key.data, key.size);
    }
    buffer_append(&survey->lengths, &length, sizeof length);
}

static status_t measure_group(struct survey *survey, pc_dataset *dataset) {
    pc_record *records[GROUP_SIZE] = {0};
    TRY(pc_get_shapes(dataset, survey->queries, survey->waiting, records));
    if (count_of(survey) + survey->others == 0)
        guess(survey, records);
    for (size_t i = 0; i < survey->waiting; i++) {
        uint64_t shape[PC_MAX_DIMENSIONS];
        if (shape_of(survey, records[i], shape) > (size_t)survey->options.axis)
            add_length(survey, survey->queries[i].key, shape[survey->options.axis]);
        else
            survey->others += records[i] != NULL;
        pc_record_free(records[i]);
    }
    survey->waiting = 0;
    return buffer_status(&survey->lengths);
}

static status_t measure(struct survey *survey, pc_dataset *dataset) {
    pc_keys *keys;
    TRY(pc_keys_new(dataset, &keys));
    status_t status = ST_OK;
    for (pc_bytes key; status == ST_OK && (status = pc_keys_next(keys, &key)) == ST_OK;) {
        size_t at = survey->waiting++;
        size_t size = smaller(key.size, MAX_KEY_SIZE);
        survey->queries[at] = (pc_query){.key = {memcpy(survey->keys[at], key.data, size), size}};
        if (survey->waiting == GROUP_SIZE)
            status = measure_group(survey, dataset);
    }
    pc_keys_free(keys);
    return status == ST_MISS ? measure_group(survey, dataset) : status;
}

static int compare_lengths(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void print_json(const struct survey *survey, const uint64_t *lengths) {
    json_t *counts = json_array();
    for (size_t i = 0, next = 0; lengths && i < count_of(survey); i = next) {
        while (next < count_of(survey) && lengths[next] == lengths[i])
            next++;
        json_array_append_new(counts, json_pack("[II]", (json_int_t)lengths[i], (json_int_t)(next - i)));
    }
    json_t *ends[] = {json_array(), json_array()};
    for (size_t end = 0; end < 2; end++)
        for (const struct extreme *each = survey->extremes[end];
             each < survey->extremes[end] + smaller(count_of(survey), EXTREMES); each++)
            json_array_append_new(ends[end], json_pack("{s:s%, s:I}", "key", each->key, each->key_size,
                                                       "length", (json_int_t)each->length));
    console_print_json(json_pack("{s:s?, s:i, s:o, s:o, s:o, s:I}", "field", survey->options.field, "axis",
                                 survey->options.axis, "lengths", counts, "shortest", ends[0], "longest",
                                 ends[1], "others", (json_int_t)survey->others));
}

static void print_for_people(const struct survey *survey, const pc_dataset *dataset,
                             const uint64_t *lengths) {
    size_t count = count_of(survey);
    console_print(slice_of_text(pc_dataset_name(dataset)));
    printf("@%.*s: %ju record%s", SHORT_FINGERPRINT_LENGTH, pc_dataset_fingerprint(dataset),
           (uintmax_t)(count + survey->others), plural(count + survey->others));
    if (survey->others)
        printf(", %ju of them without such an array or list", (uintmax_t)survey->others);
    if (!lengths) {
        putchar('\n');
        return;
    }
    printf("; length%s%s along axis %d, median %ju\n\n", survey->options.field ? " of " : "",
           survey->options.field ? QUOTE_TEXT(survey->options.field) : "", survey->options.axis,
           (uintmax_t)lengths[count / 2]);
    draw_histogram(lengths, count);
    for (size_t end = 0; end < 2; end++) {
        fputs(end ? "\nlongest: " : "\nshortest:", stdout);
        for (size_t i = 0; i < smaller(count, EXTREMES); i++) {
            const struct extreme *each = &survey->extremes[end][i];
            fputs(i ? ", " : " ", stdout);
            console_print(slice_of(each->key, each->key_size));
            printf(" (%ju)", (uintmax_t)each->length);
        }
    }
    putchar('\n');
}

status_t report_lengths(pc_dataset *dataset, const struct show_options *options) {
    struct survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return fail_memory();
    survey->options = *options;
    status_t status = measure(survey, dataset);
    uint64_t *lengths = (uint64_t *)survey->lengths.data;
    if (lengths)
        qsort(lengths, count_of(survey), sizeof *lengths, compare_lengths);
    if (status == ST_OK && options->as_json)
        print_json(survey, lengths);
    else if (status == ST_OK)
        print_for_people(survey, dataset, lengths);
    buffer_fini(&survey->lengths);
    free(survey);
    return status;
}
