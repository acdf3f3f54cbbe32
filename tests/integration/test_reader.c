/* The batch reader's threads, beside a writer that replaces the dataset. `make test-threads` runs this too.
 */
#include "testing.h"

#include <pthread.h>
#include <stdio.h>

#include "phonocache.h"

enum { KEYS = 60, BATCH = 6, VERSIONS = 12, LONGEST = 40 + 100 * KEYS, PADDING = -7 };

static struct {
    struct path directory;
    pid_t daemon;
    pc_cache *cache;
    pc_dataset *dataset;
    pc_key_list *keys;
    _Atomic bool is_written;
} the;

static uint64_t length_of(int64_t key) {
    return 40 + 100 * (uint64_t)key;
}

/* Each record is a tuple of an array and its version. */
static bool write_version(int32_t version) {
    static int32_t numbers[LONGEST];
    pc_dataset *draft;
    pc_batch *batch = NULL;
    bool done = pc_rebuild_begin(the.dataset, NULL, &draft) == PC_OK && pc_batch_new(draft, &batch) == PC_OK;
    for (int32_t key = 0; done && key < KEYS; key++) {
        uint64_t length = length_of(key);
        for (size_t i = 0; i < length; i++)
            numbers[i] = version * KEYS + key;
        pc_value items[] = {{.kind = PC_ARRAY, .as.array = {PC_DTYPE_INT32, 0, 1, &length, numbers}},
                            {.kind = PC_INT, .as.integer = version}};
        done = pc_batch_add(batch, (pc_query){.key = pc_key_list_at(the.keys, (size_t)key)},
                            &(pc_value){.kind = PC_TUPLE, .as.children = {items, 2}}) == PC_OK;
    }
    done = done && pc_batch_commit(batch) == PC_OK && pc_rebuild_commit(draft, NULL) == PC_OK;
    pc_batch_free(batch);
    pc_dataset_free(draft);
    return done;
}

static void *write_versions(void *failed) {
    for (int32_t version = 1; version <= VERSIONS; version++)
        *(bool *)failed |= !write_version(version);
    the.is_written = true;
    return NULL;
}

static pc_reader *new_reader(size_t threads) {
    static const pc_value names[] = {{.kind = PC_INT, .as.integer = 0}, {.kind = PC_INT, .as.integer = 1}};
    pc_field fields[] = {
        {the.dataset, &names[0], PC_AXIS_VARYING, .padding = {.kind = PC_INT, .as.integer = PADDING}},
        {the.dataset, &names[1], .axis = PC_AXIS_VARYING}};
    int32_t lengths[KEYS];
    assert_ok(pc_field_survey(&fields[0], the.keys, lengths));
    assert_true(fields[0].axis == 0 && (uint64_t)lengths[KEYS - 1] == length_of(KEYS - 1));
    pc_reader *reader;
    assert_ok(pc_reader_new(fields, 2, the.keys, threads, &reader));
    return reader;
}

static int64_t key_at(size_t batch, size_t row) {
    return (int64_t)((batch * BATCH + row) * 7 % KEYS);
}

static void submit_epoch(pc_reader *reader) {
    for (size_t batch = 0; batch < KEYS / BATCH; batch++) {
        int64_t indices[BATCH];
        for (size_t row = 0; row < BATCH; row++)
            indices[row] = key_at(batch, row);
        assert_ok(pc_reader_submit(reader, indices, BATCH, NULL));
    }
}

/* Frees the columns, and gives their version. */
static int64_t check_batch(size_t batch, pc_column **columns) {
    const int32_t *numbers = columns[0]->array.data;
    const int64_t *versions = columns[1]->array.data;
    int64_t version = versions[0];
    size_t wrong = 0;
    for (size_t row = 0; row < BATCH; row++) {
        int64_t key = key_at(batch, row);
        wrong += versions[row] != version || (uint64_t)columns[0]->lengths[row] != length_of(key);
        for (size_t i = 0; i < columns[0]->array.shape[1]; i++)
            wrong += *numbers++ != (i < length_of(key) ? version * KEYS + key : PADDING);
    }
    assert_true(wrong == 0 && !columns[1]->lengths);
    pc_column_free(columns[0]);
    pc_column_free(columns[1]);
    return version;
}

static void batches_are_whole_and_of_one_generation(void **state) {
    (void)state;
    pc_reader *reader = new_reader(3);
    pthread_t writer;
    bool failed = false;
    assert_int_equal(pthread_create(&writer, NULL, write_versions, &failed), 0);
    int64_t version = 0;
    for (int calm_epochs = 0; calm_epochs < 20; calm_epochs += the.is_written) {
        submit_epoch(reader);
        for (size_t batch = 0; batch < KEYS / BATCH; batch++) {
            pc_column *columns[2];
            assert_ok(pc_reader_next(reader, columns));
            version = check_batch(batch, columns);
        }
    }
    pthread_join(writer, NULL);
    pc_reader_free(reader);
    assert_true(!failed && version == VERSIONS);
}

static void a_batch_outlasts_a_reader_that_is_freed_at_work(void **state) {
    (void)state;
    for (size_t round = 0; round < 40; round++) {
        pc_reader *reader = new_reader(round % 4);
        pc_column *columns[2];
        submit_epoch(reader);
        assert_ok(pc_reader_next(reader, columns));
        pc_reader_free(reader);
        check_batch(0, columns);
    }
}

static void a_missing_key_costs_its_batch_alone(void **state) {
    (void)state;
    pc_reader *reader = new_reader(2);
    pc_bytes key = pc_key_list_at(the.keys, (size_t)key_at(0, 1));
    pc_column *columns[2];
    assert_ok(pc_delete(the.dataset, &key, 1, NULL));
    assert_int_equal(pc_reader_next(reader, columns), PC_BAD_ARGUMENT);
    assert_int_equal(pc_reader_submit(reader, (int64_t[]){KEYS}, 1, NULL), PC_BAD_ARGUMENT);
    submit_epoch(reader);
    assert_int_equal(pc_reader_next(reader, columns), PC_MISS);
    assert_contains(pc_last_error(), "key07");
    assert_ok(pc_reader_next(reader, columns));
    check_batch(1, columns);
    pc_reader_free(reader);
}

/* The first field is cropped, cast and packed. The second reads the next key's record. */
static void check_shaped(size_t batch, pc_column **columns, uint64_t crop) {
    const double *numbers = columns[0]->array.data;
    const int32_t *others = columns[1]->array.data;
    size_t wrong = 0;
    for (size_t row = 0; row < BATCH; row++) {
        int64_t key = key_at(batch, row);
        uint64_t length = length_of(key) < crop ? length_of(key) : crop;
        int32_t start = columns[0]->offsets[row];
        wrong += (uint64_t)(columns[0]->offsets[row + 1] - start) != length;
        wrong += (uint64_t)columns[0]->crop_starts[row] + length > length_of(key);
        for (size_t i = 0; i < length; i++)
            wrong += (int64_t)numbers[start + i] % KEYS != key ||
                     columns[0]->positions[start + i] != (int64_t)i || !columns[0]->mask[start + i];
        /* Both records are of one generation. */
        wrong += others[row * columns[1]->length] != numbers[start] - (double)(key - (key + 1) % KEYS);
    }
    assert_true(wrong == 0 && columns[0]->array.ndim == 1 && columns[0]->length % 64 == 0);
    pc_column_free(columns[0]);
    pc_column_free(columns[1]);
}

static void queue_shaped(pc_reader *reader, size_t batch) {
    pc_bytes keys[BATCH];
    pc_bytes others[BATCH];
    uint32_t corpora[BATCH];
    for (size_t row = 0; row < BATCH; row++) {
        keys[row] = pc_key_list_at(the.keys, (size_t)key_at(batch, row));
        others[row] = pc_key_list_at(the.keys, (size_t)(key_at(batch, row) + 1) % KEYS);
        corpora[row] = row % 2;
    }
    assert_ok(pc_reader_queue(reader,
                              &(pc_request){sizeof(pc_request), BATCH, keys,
                                            (const pc_bytes *[]){NULL, others}, corpora, .seed = 1 + batch}));
}

static void shaped_batches_are_whole_and_of_one_generation(void **state) {
    (void)state;
    static const pc_value first = {.kind = PC_INT};
    pc_field field = {the.dataset, &first, .axis = 0};
    pc_shaping shapings[] = {
        {PC_DTYPE_FLOAT64, .has_mask = true, .is_packed = true, .hop = 1, .multiple_of = 64}, {0}};
    pc_reader_options options = {sizeof options, .threads = 3, .corpus_count = 2, shapings, .crop = 500};
    pc_reader *reader;
    assert_ok(pc_reader_open((pc_field[]){field, field, field, field}, 2, &options, &reader));
    pthread_t writer;
    bool failed = the.is_written = false;
    assert_int_equal(pthread_create(&writer, NULL, write_versions, &failed), 0);
    for (int calm_epochs = 0; calm_epochs < 20; calm_epochs += the.is_written) {
        for (size_t batch = 0; batch < KEYS / BATCH; batch++)
            queue_shaped(reader, batch);
        for (size_t batch = 0; batch < KEYS / BATCH; batch++) {
            pc_column *columns[2];
            assert_ok(pc_reader_next(reader, columns));
            check_shaped(batch, columns, options.crop);
        }
    }
    pthread_join(writer, NULL);
    pc_reader_free(reader);
    assert_false(failed);
    options.shapings = NULL;
    assert_int_equal(pc_reader_open((pc_field[]){field, field}, 1, &options, &reader), PC_BAD_ARGUMENT);
    assert_contains(pc_last_error(), "hop");
}

static int set_up(void **state) {
    (void)state;
    the.directory = scratch_new();
    the.daemon = daemon_start(the.directory.text);
    assert_ok(
        pc_cache_new(&(pc_options){.size = sizeof(pc_options), .directory = the.directory.text}, &the.cache));
    assert_ok(pc_dataset_new(the.cache, "d", NULL, &the.dataset));
    assert_ok(pc_key_list_new(&the.keys));
    for (int key = 0; key < KEYS; key++) {
        char name[16];
        snprintf(name, sizeof name, "key%02d", key);
        assert_ok(pc_key_list_add(the.keys, pc_text(name)));
    }
    return !write_version(0);
}

static int tear_down(void **state) {
    (void)state;
    pc_key_list_free(the.keys);
    pc_dataset_free(the.dataset);
    pc_cache_free(the.cache);
    daemon_stop(the.daemon);
    scratch_remove(the.directory.text);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(batches_are_whole_and_of_one_generation),
                                       cmocka_unit_test(shaped_batches_are_whole_and_of_one_generation),
                                       cmocka_unit_test(a_batch_outlasts_a_reader_that_is_freed_at_work),
                                       cmocka_unit_test(a_missing_key_costs_its_batch_alone)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
