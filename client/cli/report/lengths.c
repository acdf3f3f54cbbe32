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

struct tally {
    struct show_options options;
    char chosen_field[MAX_KEY_SIZE + 1];
    struct buffer lengths;
    uint64_t others;                      /* records without such an array */
    struct extreme extremes[2][EXTREMES]; /* the shortest, and the longest */
    char keys[GROUP_SIZE][MAX_KEY_SIZE];
    pc_query queries[GROUP_SIZE];
    size_t waiting;
};

static size_t count_of(const struct tally *tally) {
    return tally->lengths.size / sizeof(uint64_t);
}

/* Gives the number of dimensions, or 0 if the value has no such array or list. */
static size_t shape_of(const struct tally *tally, const pc_record *record,
                       uint64_t shape[PC_MAX_DIMENSIONS]) {
    const pc_value *value = record ? value_field(pc_record_value(record), tally->options.field) : NULL;
    if (value && value->kind == PC_LIST)
        shape[0] = value->as.children.count;
    if (!value || value->kind != PC_ARRAY)
        return value && value->kind == PC_LIST;
    memcpy(shape, value->as.array.shape, value->as.array.ndim * sizeof *shape);
    return value->as.array.ndim;
}

/* The first records decide which field is meant, and which axis is time: the first that varies. */
static void guess(struct tally *tally, pc_record *const *records) {
    const pc_value *value = records[0] ? pc_record_value(records[0]) : NULL;
    bool has_fields = value && (value->kind == PC_DICT || value->kind == PC_TUPLE);
    for (size_t i = 0; has_fields && !tally->options.field && i < value_field_count(value); i++) {
        struct formatted name;
        pc_kind kind = value_field_at(value, i, &name)->kind;
        if (kind == PC_ARRAY || kind == PC_LIST)
            tally->options.field = memcpy(tally->chosen_field, name.text, strlen(name.text) + 1);
    }
    uint64_t first[PC_MAX_DIMENSIONS];
    uint64_t shape[PC_MAX_DIMENSIONS];
    size_t ndim = shape_of(tally, records[0], first);
    for (size_t axis = 0; axis < ndim && tally->options.axis < 0; axis++)
        for (size_t i = 1; i < tally->waiting; i++)
            if (shape_of(tally, records[i], shape) == ndim && shape[axis] != first[axis])
                tally->options.axis = (int)axis;
    if (tally->options.axis < 0)
        tally->options.axis = 0;
}

static void add_length(struct tally *tally, pc_bytes key, uint64_t length) {
    for (size_t end = 0; end < 2; end++) {
        struct extreme *list = tally->extremes[end];
        size_t at = smaller(count_of(tally), EXTREMES);
        while (at && (end ? length > list[at - 1].length : length < list[at - 1].length))
            at--;
        if (at == EXTREMES)
            continue;
        memmove(list + at + 1, list + at, (EXTREMES - 1 - at) * sizeof *list);
        list[at].length = length;
        list[at].key_size = key.size;
        memcpy(list[at].key, key.data, key.size);
    }
    buffer_append(&tally->lengths, &length, sizeof length);
}

static status_t measure_group(struct tally *tally, pc_dataset *dataset) {
    pc_record *records[GROUP_SIZE] = {0};
    TRY(pc_get_shapes(dataset, tally->queries, tally->waiting, records));
    if (count_of(tally) + tally->others == 0)
        guess(tally, records);
    for (size_t i = 0; i < tally->waiting; i++) {
        uint64_t shape[PC_MAX_DIMENSIONS];
        if (shape_of(tally, records[i], shape) > (size_t)tally->options.axis)
            add_length(tally, tally->queries[i].key, shape[tally->options.axis]);
        else
            tally->others += records[i] != NULL;
        pc_record_free(records[i]);
    }
    tally->waiting = 0;
    return buffer_status(&tally->lengths);
}

static status_t measure(struct tally *tally, pc_dataset *dataset) {
    pc_keys *keys;
    TRY(pc_keys_new(dataset, &keys));
    status_t status = ST_OK;
    for (pc_bytes key; status == ST_OK && (status = pc_keys_next(keys, &key)) == ST_OK;) {
        size_t at = tally->waiting++;
        size_t size = smaller(key.size, MAX_KEY_SIZE);
        tally->queries[at] = (pc_query){.key = {memcpy(tally->keys[at], key.data, size), size}};
        if (tally->waiting == GROUP_SIZE)
            status = measure_group(tally, dataset);
    }
    pc_keys_free(keys);
    return status == ST_MISS ? measure_group(tally, dataset) : status;
}

static int compare_lengths(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void print_json(const struct tally *tally, const uint64_t *lengths) {
    json_t *counts = json_array();
    for (size_t i = 0, next = 0; lengths && i < count_of(tally); i = next) {
        while (next < count_of(tally) && lengths[next] == lengths[i])
            next++;
        json_array_append_new(counts, json_pack("[II]", (json_int_t)lengths[i], (json_int_t)(next - i)));
    }
    json_t *ends[] = {json_array(), json_array()};
    for (size_t end = 0; end < 2; end++)
        for (const struct extreme *each = tally->extremes[end];
             each < tally->extremes[end] + smaller(count_of(tally), EXTREMES); each++)
            json_array_append_new(ends[end], json_pack("{s:s%, s:I}", "key", each->key, each->key_size,
                                                       "length", (json_int_t)each->length));
    console_print_json(json_pack("{s:s?, s:i, s:o, s:o, s:o, s:I}", "field", tally->options.field, "axis",
                                 tally->options.axis, "lengths", counts, "shortest", ends[0], "longest",
                                 ends[1], "others", (json_int_t)tally->others));
}

static void print_for_people(const struct tally *tally, const pc_dataset *dataset, const uint64_t *lengths) {
    size_t count = count_of(tally);
    console_print(slice_of_text(pc_dataset_name(dataset)));
    printf("@%.*s: %ju record%s", SHORT_FINGERPRINT_LENGTH, pc_dataset_fingerprint(dataset),
           (uintmax_t)(count + tally->others), plural(count + tally->others));
    if (tally->others)
        printf(", %ju of them without such an array or list", (uintmax_t)tally->others);
    if (!lengths) {
        putchar('\n');
        return;
    }
    printf("; length%s%s along axis %d, median %ju\n\n", tally->options.field ? " of " : "",
           tally->options.field ? QUOTE_TEXT(tally->options.field) : "", tally->options.axis,
           (uintmax_t)lengths[count / 2]);
    draw_histogram(lengths, count);
    for (size_t end = 0; end < 2; end++) {
        fputs(end ? "\nlongest: " : "\nshortest:", stdout);
        for (size_t i = 0; i < smaller(count, EXTREMES); i++) {
            const struct extreme *each = &tally->extremes[end][i];
            fputs(i ? ", " : " ", stdout);
            console_print(slice_of(each->key, each->key_size));
            printf(" (%ju)", (uintmax_t)each->length);
        }
    }
    putchar('\n');
}

status_t report_lengths(pc_dataset *dataset, const struct show_options *options) {
    struct tally *tally = calloc(1, sizeof *tally);
    if (!tally)
        return fail_memory();
    tally->options = *options;
    status_t status = measure(tally, dataset);
    uint64_t *lengths = (uint64_t *)tally->lengths.data;
    if (lengths)
        qsort(lengths, count_of(tally), sizeof *lengths, compare_lengths);
    if (status == ST_OK && options->as_json)
        print_json(tally, lengths);
    else if (status == ST_OK)
        print_for_people(tally, dataset, lengths);
    buffer_fini(&tally->lengths);
    free(tally);
    return status;
}
