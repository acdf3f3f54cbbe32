/* Fails the first allocation of a workload that makes every public call, then the second, and so on. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "allocation_faults.h"
#include "clock.h"
#include "phonocache.h"
#include "socket_path.h"
#include "testing.h"

/* A parser's buffer grows at the 16th and the 32nd byte of a token, so each kind of token ends at those. */
#define CONFIG \
    "{\"a\":[1,2.5,true,null,3,4,5,6,7],\"fourteen bytes\":{\"n\":1234567890123456789012345678901.0}," \
    "\"text\":\"sixty-two bytes of text, which end just where the buffer does.\"}"
#define CANONICAL \
    "{\"a\":[1,2.5,true,null,3,4,5,6,7],\"fourteen bytes\":{\"n\":1.2345678901234568e+30}," \
    "\"text\":\"sixty-two bytes of text, which end just where the buffer does.\"}"
#define CLIP "the contents of a clip"

enum { LENGTH = 40000, MANY = 65, TIMEOUT_SECONDS = 60 };

static struct path directory, socket_file, clip;
static int32_t numbers[LENGTH];
static const pc_value array = {.kind = PC_ARRAY,
                               .as.array = {PC_DTYPE_INT32, 0, 1, (const uint64_t[]){LENGTH}, numbers}};
static const pc_value items[] = {{.kind = PC_STRING, .as.bytes = {"id", 2}},
                                 {.kind = PC_INT, .as.integer = 7}};
static const pc_value dict = {.kind = PC_DICT, .as.children = {items, 2}};
static const pc_source source = {{1}};
static const pc_query queries[] = {
    {.key = {"array", 5}}, {.key = {"dict", 4}, .source = &source}, {.key = {"absent", 6}}};

static long nth;
static bool fired, by_directory;

/* Ends the fault, and says whether the call that gave `status` is to be made again. */
static bool ran_out(pc_status status, pc_status expected, int line) {
    bool excused = allocations_have_failed();
    if (excused) {
        fired = true;
        allocations_fail(0, false);
    }
    if (status != expected && !(excused && status == PC_NO_MEMORY && strstr(pc_last_error(), "memory"))) {
        allocations_fail(0, false);
        print_error("allocation %ld: status %d: %s\n", nth, status, pc_last_error());
        _fail(__FILE__, line);
    }
    return status != expected;
}

/* The call may fail if an allocation does, and must then succeed with the same handles. */
#define EXPECT(status, call) while (ran_out((call), (status), __LINE__))
#define MUST(call) \
    EXPECT(PC_OK, call) { \
    }

/* Frees the record. */
static void check_array(pc_record *record, size_t start, size_t length) {
    const pc_value *value = pc_record_value(record);
    assert_int_equal(value->kind, PC_ARRAY);
    assert_int_equal(pc_array_count(&value->as.array), length);
    assert_true(memcmp(value->as.array.data, numbers + start, length * sizeof *numbers) == 0);
    pc_record_free(record);
}

static void check_dict(pc_record *record) {
    const pc_value *value = pc_record_value(record);
    assert_true(value->kind == PC_DICT && value->as.children.count == 2);
    assert_memory_equal(value->as.children.items[0].as.bytes.data, "id", 2);
    assert_int_equal(value->as.children.items[1].as.integer, 7);
    pc_record_free(record);
}

static void check_count(pc_dataset *dataset, uint64_t expected) {
    uint64_t count;
    MUST(pc_dataset_count(dataset, &count));
    assert_int_equal(count, expected);
}

static bool is_key(pc_bytes key, size_t index) {
    return key.size == queries[index].key.size && memcmp(key.data, queries[index].key.data, key.size) == 0;
}

static void use_values(void) {
    void *bytes;
    size_t size;
    pc_record *record;
    MUST(pc_value_pack(&dict, &bytes, &size));
    MUST(pc_value_unpack((pc_bytes){bytes, size}, &record));
    check_dict(record);
    free(bytes);
    static int32_t padded[LENGTH + 1];
    int64_t length;
    MUST(pc_pad_lengths(&array.as.array, 1, 0, &length, &size));
    MUST(pc_pad(&array.as.array, 1, 0, (size_t)length + 1, NULL, padded));
    assert_true(pc_dtype_size(PC_DTYPE_INT32) == 4 && pc_dtype_name(PC_DTYPE_INT32) && pc_version());
}

static void write_records(pc_dataset *dataset) {
    MUST(pc_put(dataset, queries[0], &array));
    pc_batch *batch;
    void *entry;
    size_t size;
    MUST(pc_batch_new(dataset, &batch));
    MUST(pc_batch_add(batch, queries[2], &dict));
    MUST(pc_entry_pack(queries[1], &dict, &entry, &size));
    MUST(pc_batch_add_entry(batch, (pc_bytes){entry, size}));
    pc_batch_add_time(batch, 1);
    assert_false(pc_batch_full(batch));
    MUST(pc_batch_commit(batch));
    pc_batch_free(batch);
    free(entry);
    check_count(dataset, 3);
    bool found;
    bool repeated = false;
    EXPECT(PC_OK, pc_delete(dataset, &queries[2].key, 1, &found)) {
        repeated = true;
    }
    assert_true(found || repeated);
}

static void read_records(pc_dataset *dataset) {
    pc_record *records[3];
    MUST(pc_get(dataset, queries[0], records));
    check_array(records[0], 0, LENGTH);
    EXPECT(PC_MISS, pc_get(dataset, queries[2], records)) {
        assert_null(records[0]);
    }
    EXPECT(PC_OK, pc_get_many(dataset, queries, 3, records)) {
        assert_true(!records[0] && !records[1] && !records[2]);
    }
    check_array(records[0], 0, LENGTH);
    check_dict(records[1]);
    assert_null(records[2]);
    bool found[3];
    MUST(pc_contains(dataset, queries, 3, found));
    assert_true(found[0] && found[1] && !found[2]);
    MUST(pc_get_shapes(dataset, queries, 2, records));
    assert_int_equal(pc_array_count(&pc_record_value(records[0])->as.array), LENGTH);
    pc_record_free(records[0]);
    check_dict(records[1]);
    MUST(pc_get_slice(dataset, queries[0], 20000, 20010, 0, records));
    check_array(records[0], 20000, 10);
}

/* A key list that has lacked memory stays so, and a batch that fails is dropped. So all starts again. */
static pc_status read_a_batch(pc_dataset *dataset) {
    pc_field fields[] = {{.dataset = dataset}, {.dataset = dataset, .is_listed = true}};
    pc_key_list *keys;
    pc_reader *reader = NULL;
    pc_column *columns[2];
    int32_t lengths[1];
    TRY(pc_key_list_new(&keys));
    pc_status status = pc_key_list_add(keys, queries[0].key);
    status = status ? status : pc_field_survey(fields, keys, lengths);
    status = status ? status : pc_reader_new(fields, 2, keys, 0, &reader);
    status = status ? status : pc_reader_submit(reader, (int64_t[]){0}, 1, NULL);
    status = status ? status : pc_reader_next(reader, columns);
    pc_reader_free(reader);
    pc_key_list_free(keys);
    TRY(status);
    assert_true(lengths[0] == LENGTH && memcmp(columns[0]->array.data, numbers, sizeof numbers) == 0);
    assert_int_equal(pc_record_value(columns[1]->values)->as.children.count, 1);
    pc_column_free(columns[0]);
    pc_column_free(columns[1]);
    return PC_OK;
}

static void refuse_bad_key(void *context, pc_bytes key) {
    (void)context;
    assert_null(key.data);
}

static void list_records(pc_dataset *dataset) {
    pc_keys *keys;
    pc_snapshot *snapshot;
    pc_query query;
    const pc_value *value;
    MUST(pc_keys_new(dataset, &keys));
    MUST(pc_snapshot_new(dataset, &snapshot));
    assert_int_equal(pc_snapshot_count(snapshot), 2);
    for (size_t i = 0; i < 2; i++) {
        MUST(pc_keys_next(keys, &query.key));
        assert_true(is_key(query.key, i));
        MUST(pc_snapshot_next(snapshot, &query, &value));
        assert_true(is_key(query.key, i) && value->kind == (i ? PC_DICT : PC_ARRAY));
    }
    assert_int_equal(pc_keys_next(keys, &query.key), PC_MISS);
    assert_int_equal(pc_snapshot_next(snapshot, &query, &value), PC_MISS);
    pc_snapshot_rewind(snapshot);
    pc_snapshot_free(snapshot);
    pc_keys_free(keys);
    uint64_t checked;
    MUST(pc_verify(dataset, refuse_bad_key, NULL, &checked));
    assert_int_equal(checked, 2);
}

static pc_status compute(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)context;
    for (size_t i = 0; i < count; i++)
        TRY(pc_results_set(results, indices[i], &dict, 0));
    return PC_OK;
}

static void compress_records(pc_cache *cache) {
    pc_dataset *dataset;
    pc_dataset *rounded;
    pc_record *record;
    pc_bytes entry;
    uint64_t compressed;
    MUST(pc_dataset_new(cache, "compressed", NULL, &dataset));
    MUST(pc_put(dataset, queries[0], &array));
    MUST(pc_dataset_compress(dataset, NULL, NULL, &compressed));
    MUST(pc_get_entries(dataset, queries, 1, &entry));
    MUST(pc_value_unpack(entry, &record));
    check_array(record, 0, LENGTH);
    free((void *)entry.data);
    pc_dataset_options options = {.size = sizeof options, .config = "[1]", .tolerance = 0.5};
    MUST(pc_dataset_new(cache, "rounded", &options, &rounded));
    assert_string_equal(pc_dataset_config(rounded), "{\"$config\":[1],\"$tolerance\":0.5}");
    MUST(pc_put(rounded, queries[0], &array));
    MUST(pc_get_slice(rounded, queries[0], 20000, 20010, 0, &record));
    check_array(record, 20000, 10);
    MUST(read_a_batch(rounded));
    MUST(pc_dataset_flush(rounded));
    MUST(pc_dataset_flush(dataset));
    pc_dataset_free(rounded);
    pc_dataset_free(dataset);
}

static void compute_records(pc_cache *cache) {
    pc_dataset *dataset;
    pc_record *records[MANY];
    pc_query many[MANY];
    for (size_t i = 0; i < MANY; i++)
        many[i] = queries[i % 3];
    MUST(pc_dataset_new(cache, "computed", NULL, &dataset));
    MUST(pc_get_or_compute(dataset, queries[0], compute, NULL, records));
    check_dict(records[0]);
    EXPECT(PC_OK, pc_get_or_compute_many(dataset, many, MANY, compute, NULL, records)) {
        for (size_t i = 0; i < MANY; i++)
            assert_null(records[i]);
    }
    for (size_t i = 0; i < MANY; i++)
        check_dict(records[i]);
    MUST(pc_dataset_flush(dataset));
    pc_dataset_free(dataset);
    pc_source expected = pc_source_of(pc_text(CLIP));
    for (int round = 0; round < 2; round++) {
        pc_source found;
        MUST(pc_source_of_file(cache, clip.text, &found));
        assert_memory_equal(&found, &expected, sizeof found);
    }
}

/* The daemon may not have seen the end of the connection that held the last draft. */
static pc_status begin_rebuild(pc_dataset *dataset, pc_dataset **draft) {
    pc_status status;
    while ((status = pc_rebuild_begin(dataset, NULL, draft)) == PC_BUSY)
        clock_sleep_ms(1);
    return status;
}

enum ending { COMMIT_IF_EMPTY, COMMIT, DISCARD };

/* A rebuild is ended only once, so after a failure it starts again. */
static pc_status rebuild(pc_dataset *dataset, enum ending ending, pc_query query) {
    pc_dataset *draft;
    MUST(begin_rebuild(dataset, &draft));
    assert_true(pc_dataset_draft(draft) != 0);
    MUST(pc_put(draft, query, &dict));
    pc_status status = ending == COMMIT    ? pc_rebuild_commit(draft, "{\"by\":\"rebuild\"}")
                       : ending == DISCARD ? pc_rebuild_discard(draft)
                                           : pc_rebuild_commit_if_empty(draft);
    pc_dataset_free(draft);
    return status;
}

static void rebuild_records(pc_cache *cache) {
    pc_dataset *dataset;
    pc_record *record;
    MUST(pc_dataset_new(cache, "rebuilt", NULL, &dataset));
    EXPECT(PC_OK, rebuild(dataset, COMMIT_IF_EMPTY, queries[0])) {
        MUST(pc_dataset_flush(dataset));
    }
    MUST(rebuild(dataset, COMMIT, queries[1]));
    MUST(rebuild(dataset, DISCARD, queries[2]));
    check_count(dataset, 1);
    MUST(pc_get(dataset, queries[1], &record));
    check_dict(record);
    if ((record = pc_peek(dataset, queries[1])))
        check_dict(record);
    MUST(pc_dataset_annotate(dataset, "{\"by\":\"annotate\"}"));
    pc_report_hits();
    char *status;
    MUST(pc_cache_status(cache, &status));
    assert_contains(status, "\"by\":\"annotate\"");
    free(status);
    pc_dataset_free(dataset);
}

static void ignore_warning(void *context, const char *message) {
    (void)context, (void)message;
}

static pc_cache *new_cache(bool direct) {
    pc_options options = {.size = sizeof options,
                          .socket_path = by_directory ? NULL : socket_file.text,
                          .directory = by_directory ? directory.text : NULL,
                          .daemon_program = PHONOCACHED,
                          .timeout = TIMEOUT_SECONDS,
                          .log = ignore_warning,
                          .no_direct = !direct};
    pc_cache *cache;
    MUST(pc_cache_new(&options, &cache));
    assert_true(pc_cache_socket(cache) && (pc_cache_directory(cache) != NULL) == by_directory);
    return cache;
}

static void configure(pc_cache *cache, const char *max_size, const char *expected) {
    char *status;
    MUST(pc_cache_configure(cache, "max-size", max_size));
    MUST(pc_cache_status(cache, &status));
    assert_contains(status, expected);
    free(status);
}

static void store_and_read(void) {
    use_values();
    pc_cache *cache = new_cache(true);
    pc_cache *indirect = new_cache(false);
    pc_dataset *dataset;
    pc_dataset *attached;
    MUST(pc_cache_ping(cache));
    configure(cache, "5G", "\"max_size\":5368709120,");
    configure(cache, NULL, "\"max_size\":0,");
    MUST(pc_dataset_new(
        cache, "d", &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = CONFIG}, &dataset));
    assert_string_equal(pc_dataset_config(dataset), CANONICAL);
    write_records(dataset);
    MUST(pc_dataset_new(indirect, pc_dataset_name(dataset), NULL, &attached));
    MUST(pc_dataset_attach(attached));
    assert_string_equal(pc_dataset_fingerprint(attached), pc_dataset_fingerprint(dataset));
    assert_true(pc_dataset_read_only(attached));
    read_records(dataset);
    read_records(attached);
    MUST(read_a_batch(dataset));
    list_records(dataset);
    MUST(pc_cache_flush(cache, NULL, NULL));
    check_count(dataset, 0);
    pc_dataset_free(attached);
    pc_dataset_free(dataset);
    pc_cache_free(indirect);
    pc_cache_free(cache);
}

static void compute_and_rebuild(void) {
    pc_cache *cache = new_cache(true);
    compute_records(cache);
    compress_records(cache);
    rebuild_records(cache);
    MUST(pc_cache_flush(cache, NULL, NULL));
    pc_cache_free(cache);
}

/* Whatever keeps a daemon from starting makes it unavailable. */
static pc_status start(pc_cache *cache) {
    pc_status status = pc_cache_ping(cache);
    return status == PC_UNAVAILABLE && strstr(pc_last_error(), "cannot start") ? PC_NO_MEMORY : status;
}

static void start_and_stop(void) {
    struct path private = path_format("%s/private", directory.text);
    pc_options options = {.size = sizeof options,
                          .directory = private.text,
                          .daemon_program = PHONOCACHED,
                          .timeout = TIMEOUT_SECONDS};
    pc_cache *cache;
    MUST(pc_cache_new(&options, &cache));
    MUST(start(cache));
    /* The request may have gone out, and the daemon with it. */
    pc_status status = pc_cache_stop(cache);
    if (ran_out(status, PC_OK, __LINE__))
        status = pc_cache_stop(cache);
    assert_true(status == PC_OK || status == PC_UNAVAILABLE || status == PC_BUSY);
    pc_cache_free(cache);
}

static size_t open_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    size_t count = 0;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

static void sweep(void (*workload)(void), bool lasting) {
    /* The C library keeps some of what it allocates the first time. */
    workload();
    for (nth = 1, fired = true; fired; nth++) {
        size_t descriptors = open_descriptors();
        long blocks = allocations_live();
        uint64_t started = clock_ms();
        fired = false;
        allocations_fail(nth, lasting);
        workload();
        fired |= allocations_have_failed();
        allocations_fail(0, false);
#ifdef SANITIZED
        blocks = allocations_live(); /* The sanitizer looks for leaks. */
#endif
        bool leaked = allocations_live() != blocks || open_descriptors() != descriptors;
        bool timed_out = clock_ms() - started >= 1000ULL * TIMEOUT_SECONDS;
        if (leaked || timed_out)
            print_error("allocation %ld\n", nth);
        assert_false(leaked);
        assert_false(timed_out);
    }
    print_message("%ld allocations\n", nth - 2);
}

/* By directory one allocation fails. By socket all later ones do too, until the call returns. */
static void sweep_both_ways(void (*workload)(void)) {
    by_directory = true;
    sweep(workload, false);
    by_directory = false;
    sweep(workload, true);
}

static void test_storing_and_reading(void **state) {
    (void)state;
    sweep_both_ways(store_and_read);
}

static void test_computing_and_rebuilding(void **state) {
    (void)state;
    sweep_both_ways(compute_and_rebuild);
}

static void test_starting_and_stopping(void **state) {
    (void)state;
    sweep_both_ways(start_and_stop);
}

int main(void) {
    for (int32_t i = 0; i < LENGTH; i++)
        numbers[i] = i;
    /* Hundreds of runs sync thousands of times, which proves nothing here. */
    if (access("/dev/shm", W_OK) == 0)
        setenv("TMPDIR", "/dev/shm", 0);
    directory = scratch_new();
    socket_file = path_format("%s/" DIRECTORY_SOCKET, directory.text);
    clip = path_format("%s/clip", directory.text);
    FILE *file = fopen(clip.text, "w");
    if (!file || fputs(CLIP, file) < 0 || fclose(file) != 0)
        return 1;
    /* The daemon logs thousands of flushes. */
    int errors = dup(STDERR_FILENO);
    if (!freopen(PATH("%s/log", directory.text), "w", stderr))
        return 1;
    pid_t daemon = daemon_start(directory.text);
    dup2(errors, STDERR_FILENO);
    setvbuf(stderr, NULL, _IONBF, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_storing_and_reading),
        cmocka_unit_test(test_computing_and_rebuilding),
        cmocka_unit_test(test_starting_and_stopping),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    daemon_stop(daemon);
    scratch_remove(directory.text);
    return failures;
}
