/* The C interface against a real daemon. */
#include "testing.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "phonocache.h"

static struct path directory;
static pid_t daemon_pid;
static pc_cache *cache;
static pc_dataset *dataset;

static int set_up(void **state) {
    (void)state;
    directory = scratch_new();
    daemon_pid = daemon_start(directory.text);
    assert_ok(pc_cache_new(&(pc_options){.size = sizeof(pc_options), .directory = directory.text}, &cache));
    assert_ok(pc_dataset_new(
        cache, "d", &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = "{\"a\": 1}"},
        &dataset));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    pc_dataset_free(dataset);
    pc_cache_free(cache);
    daemon_stop(daemon_pid);
    scratch_remove(directory.text);
    return 0;
}

static pc_query key(const char *text) {
    return (pc_query){.key = pc_text(text)};
}

#define INTEGER(number) (&(pc_value){.kind = PC_INT, .as.integer = (number)})

static void a_tree_comes_back_with_aligned_arrays(void **state) {
    (void)state;
    const uint8_t odd[] = {1, 2, 3};
    const double reals[] = {0.5, -1, 2, 4};
    const pc_value items[] = {
        {.kind = PC_STRING, .as.bytes = pc_text("odd")},
        {.kind = PC_ARRAY,
         .as.array = {.dtype = PC_DTYPE_UINT8, .ndim = 1, .shape = (uint64_t[]){3}, .data = odd}},
        {.kind = PC_INT, .as.integer = -7},
        {.kind = PC_ARRAY,
         .as.array = {.dtype = PC_DTYPE_FLOAT64, .ndim = 2, .shape = (uint64_t[]){2, 2}, .data = reals}},
    };
    assert_ok(pc_put(dataset, key("k"), &(pc_value){.kind = PC_DICT, .as.children = {items, 4}}));
    for (int pass = 0; pass < 3; pass++) {
        pc_record *record;
        assert_ok(pc_get(dataset, key("k"), &record));
        const pc_value *found = pc_record_value(record)->as.children.items;
        assert_int_equal(pc_record_value(record)->as.children.count, 4);
        assert_memory_equal(found[1].as.array.data, odd, sizeof odd);
        assert_int_equal(found[2].as.integer, -7);
        assert_int_equal(found[3].as.array.shape[1], 2);
        assert_int_equal((uintptr_t)found[3].as.array.data % 16, 0);
        assert_memory_equal(found[3].as.array.data, reals, sizeof reals);
        pc_record_free(record);
    }
}

static void a_source_decides_between_hit_and_miss(void **state) {
    (void)state;
    pc_source old = pc_source_of(pc_text("old"));
    pc_source edited = pc_source_of(pc_text("edited"));
    assert_ok(pc_put(dataset, (pc_query){pc_text("k"), &old}, INTEGER(1)));
    assert_ok(pc_put(dataset, key("bare"), INTEGER(2)));
    const pc_query queries[] = {
        {pc_text("k"), &old}, {pc_text("k"), &edited}, key("k"), {pc_text("bare"), &old}, key("absent")};
    const bool expected[] = {true, false, true, false, false};
    bool found[COUNT_OF(queries)];
    pc_record *records[COUNT_OF(queries)];
    assert_ok(pc_contains(dataset, queries, COUNT_OF(queries), found));
    assert_ok(pc_get_many(dataset, queries, COUNT_OF(queries), records));
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        assert_int_equal(found[i], expected[i]);
        assert_int_equal(records[i] != NULL, expected[i]);
        pc_record_free(records[i]);
    }
}

static void a_batch_may_outgrow_one_request(void **state) {
    (void)state;
    enum { COUNT = 10000 };
    pc_batch *batch;
    assert_ok(pc_batch_new(dataset, &batch));
    for (int i = 0; i < COUNT; i++)
        assert_ok(pc_batch_add(batch, key(PATH("%05d", i)), INTEGER(i)));
    assert_int_equal(pc_batch_add(batch, key("null"), &(pc_value){.kind = PC_NULL}), PC_BAD_VALUE);
    assert_contains(pc_last_error(), "dataset \"d\", key \"null\"");
    assert_ok(pc_batch_commit(batch));
    pc_batch_free(batch);
    pc_keys *keys;
    assert_ok(pc_keys_new(dataset, &keys));
    int count = 0;
    for (pc_bytes listed; pc_keys_next(keys, &listed) == PC_OK; count++)
        assert_memory_equal(listed.data, PATH("%05d", count), 5);
    assert_int_equal(count, COUNT);
    pc_keys_free(keys);
}

static void *read_own_writes(void *name) {
    bool right = true;
    for (int i = 0; i < 100 && right; i++) {
        pc_record *record = NULL;
        right = pc_put(dataset, key(name), INTEGER(i)) == PC_OK &&
                pc_get(dataset, key(name), &record) == PC_OK && pc_record_value(record)->as.integer == i;
        pc_record_free(record);
    }
    return right ? name : NULL;
}

static void threads_share_a_handle(void **state) {
    (void)state;
    char names[][2] = {"a", "b", "c", "d"};
    pthread_t threads[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        pthread_create(&threads[i], NULL, read_own_writes, names[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

static void option_structs_of_other_sizes_are_understood(void **state) {
    (void)state;
    struct {
        pc_options known;
        char later[64];
    } newer = {.known = {.size = sizeof newer, .socket_path = "/newer"}};
    pc_options older = {
        .size = offsetof(pc_options, directory), .socket_path = "/older", .directory = "beyond its size"};
    const pc_options *const both[] = {&newer.known, &older};
    pc_cache *other;
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        assert_ok(pc_cache_new(both[i], &other));
        assert_string_equal(pc_cache_socket(other), both[i]->socket_path);
        pc_cache_free(other);
    }
    assert_int_equal(pc_cache_new(&(pc_options){.socket_path = "/unsized"}, &other), PC_BAD_ARGUMENT);
}

/* Gives ten times the index, and fails once `*budget` values have been computed. */
static pc_status compute_tens(void *budget, const size_t *indices, size_t count, pc_results *results) {
    for (size_t i = 0; i < count; i++) {
        if ((*(int *)budget)-- == 0)
            return PC_IO;
        assert_ok(pc_results_set(results, indices[i], INTEGER(10 * (int64_t)indices[i]), 0));
    }
    return PC_OK;
}

static void get_or_compute_keeps_what_a_failed_batch_had_computed(void **state) {
    (void)state;
    const pc_query queries[] = {key("a"), key("b"), key("c"), key("b")};
    pc_record *records[COUNT_OF(queries)];
    int budget = 2;
    assert_int_equal(pc_get_or_compute_many(dataset, queries, 4, compute_tens, &budget, records), PC_IO);
    assert_null(records[0]);
    budget = 1;
    assert_ok(pc_get_or_compute_many(dataset, queries, 4, compute_tens, &budget, records));
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        assert_int_equal(pc_record_value(records[i])->as.integer, ((int[]){0, 10, 20, 10})[i]);
        pc_record_free(records[i]);
    }
    assert_ok(pc_get_or_compute(dataset, key("c"), compute_tens, &budget, records));
    assert_int_equal(pc_record_value(records[0])->as.integer, 20);
    pc_record_free(records[0]);
}

static void slices_and_padding_stay_within_their_memory(void **state) {
    (void)state;
    static int16_t grid[3][50000];
    for (int i = 0; i < 150000; i++)
        grid[i / 50000][i % 50000] = (int16_t)(i % 30011);
    pc_value value = {
        .kind = PC_ARRAY,
        .as.array = {.dtype = PC_DTYPE_INT16, .ndim = 2, .shape = (uint64_t[]){3, 50000}, .data = grid}};
    assert_ok(pc_put(dataset, key("k"), &value));
    pc_record *parts[2];
    assert_ok(pc_get_slice(dataset, key("k"), -2, INT64_MAX, 1, &parts[0]));
    assert_ok(pc_get_slice(dataset, key("k"), 32767, 32770, -1, &parts[1]));
    const pc_array arrays[] = {pc_record_value(parts[0])->as.array, pc_record_value(parts[1])->as.array};
    int16_t batch[2][3][3];
    assert_ok(pc_pad(arrays, 2, 1, 3, &(int16_t){-1}, batch));
    for (int row = 0; row < 3; row++) {
        assert_memory_equal(batch[0][row], ((int16_t[]){grid[row][49998], grid[row][49999], -1}), 6);
        assert_memory_equal(batch[1][row], &grid[row][32767], 6);
    }
    assert_int_equal(pc_pad(arrays, 2, 1, 2, NULL, batch), PC_BAD_ARGUMENT);
    pc_record_free(parts[0]);
    pc_record_free(parts[1]);
}

static void a_field_of_each_record_is_selected_and_padded(void **state) {
    (void)state;
    const pc_value numbers[] = {*INTEGER(4), *INTEGER(5)};
    const pc_value field = {.kind = PC_STRING, .as.bytes = pc_text("ids")};
    const pc_query queries[] = {key("one"), key("two"), key("absent")};
    for (size_t i = 0; i < 2; i++) {
        const pc_value pair[] = {field, {.kind = PC_LIST, .as.children = {numbers, i + 1}}};
        assert_ok(pc_put(dataset, queries[i], &(pc_value){.kind = PC_DICT, .as.children = {pair, 2}}));
    }
    pc_selection *selection;
    assert_int_equal(pc_selection_new(dataset, queries, 3, &field, false, &selection), PC_MISS);
    assert_int_equal(pc_selection_new(dataset, queries, 2, INTEGER(0), false, &selection), PC_BAD_VALUE);
    assert_ok(pc_selection_new(dataset, queries, 2, &field, false, &selection));
    int64_t lengths[2];
    int64_t batch[4];
    const pc_array *arrays;
    assert_ok(pc_selection_measure(selection, 0, lengths, &arrays));
    assert_ok(pc_pad(arrays, 2, 0, 2, NULL, batch));
    assert_memory_equal(lengths, ((int64_t[]){1, 2}), sizeof lengths);
    assert_memory_equal(batch, ((int64_t[]){4, 0, 4, 5}), sizeof batch);
    pc_selection_free(selection);
}

static void a_lone_file_among_inputs_keeps_its_source(void **state) {
    (void)state;
    pc_source source;
    assert_ok(pc_source_of_inputs(pc_text("{\"$file\":\"000102030405060708090a0b0c0d0eff\"}"), &source));
    assert_memory_equal(source.digest, "\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16\377", sizeof source.digest);
    assert_ok(pc_source_of_inputs(pc_text("[1]"), &source));
    assert_memory_equal(source.digest, pc_source_of(pc_text("\377[1]")).digest, sizeof source.digest);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_tree_comes_back_with_aligned_arrays),
        TEST(a_source_decides_between_hit_and_miss),
        TEST(a_batch_may_outgrow_one_request),
        TEST(threads_share_a_handle),
        TEST(get_or_compute_keeps_what_a_failed_batch_had_computed),
        TEST(slices_and_padding_stay_within_their_memory),
        TEST(a_field_of_each_record_is_selected_and_padded),
        TEST(a_lone_file_among_inputs_keeps_its_source),
        TEST(option_structs_of_other_sizes_are_understood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
