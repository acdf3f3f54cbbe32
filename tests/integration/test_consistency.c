/* Readers race writers that overwrite and delete the same keys. Shared memory holds each key's last
 * acknowledged version, against which every read is judged. */
#include "testing.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "phonocache.h"

#ifdef SANITIZED
#define READS 100000
#else
#define READS 1000000
#endif

enum { KEYS = 300, READERS = 8, WRITERS = 2, LEAST_WRITES = 2000, MAX_WORDS = 3000 };

static struct shared {
    struct {
        _Atomic bool taken;
        _Atomic uint32_t started, acknowledged;
    } keys[KEYS];
    _Atomic uint64_t reads, hits, writes, wrong, stale, errors;
} *shared;

/* Version 0 is the key's absence at the start. */
static bool is_deletion(uint32_t version) {
    return version % 5 == 0;
}

/* Most records share pages and move with their neighbours; a few have pages of their own. */
static uint64_t fill_words(uint32_t key, uint32_t version, uint32_t *words) {
    uint64_t count = key % 20 ? 40 + key % 3 : MAX_WORDS;
    for (uint32_t i = 0; i < count; i++)
        words[i] = i ? (key + 1) * 2654435761U + version * 40503U * i : version;
    return count;
}

static pc_query query_for(uint32_t key, char name[16]) {
    snprintf(name, 16, "key%03u", key);
    return (pc_query){.key = pc_text(name)};
}

static void count_error(const char *work) {
    fprintf(stderr, "%s failed: %s\n", work, pc_last_error());
    shared->errors++;
}

static void write_once(pc_dataset *dataset, uint32_t key) {
    if (atomic_exchange(&shared->keys[key].taken, true))
        return;
    uint32_t version = ++shared->keys[key].started;
    uint32_t words[MAX_WORDS];
    uint64_t count = fill_words(key, version, words);
    char name[16];
    pc_query query = query_for(key, name);
    pc_value value = {.kind = PC_ARRAY,
                      .as.array = {.dtype = PC_DTYPE_UINT32, .ndim = 1, .shape = &count, .data = words}};
    if ((is_deletion(version) ? pc_delete(dataset, &query.key, 1, NULL) : pc_put(dataset, query, &value)) !=
        PC_OK)
        count_error("a write");
    shared->keys[key].acknowledged = version;
    shared->keys[key].taken = false;
    shared->writes++;
}

static void judge_hit(uint32_t key, const pc_array *array, uint32_t oldest, uint32_t newest) {
    uint32_t version = *(const uint32_t *)array->data;
    uint32_t words[MAX_WORDS];
    uint64_t count = fill_words(key, version, words);
    bool whole = pc_array_count(array) == count && memcmp(array->data, words, count * sizeof *words) == 0;
    shared->hits++;
    shared->wrong += !whole || version > newest;
    shared->stale += whole && version < oldest;
}

static void read_once(pc_dataset *dataset, uint32_t key) {
    char name[16];
    pc_record *record;
    uint32_t oldest = shared->keys[key].acknowledged;
    pc_status status = pc_get(dataset, query_for(key, name), &record);
    uint32_t newest = shared->keys[key].started;
    if (status == PC_OK)
        judge_hit(key, &pc_record_value(record)->as.array, oldest, newest);
    else if (status == PC_MISS)
        shared->stale += !is_deletion(oldest) && oldest / 5 == newest / 5;
    else
        count_error("a read");
    pc_record_free(record);
    shared->reads++;
}

static void readers_never_see_a_torn_foreign_or_outdated_value(void **state) {
    (void)state;
    struct path directory = scratch_new();
    pid_t daemon = daemon_start(directory.text);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pc_cache *cache;
    pc_dataset *dataset;
    assert_ok(pc_cache_new(&(pc_options){.size = sizeof(pc_options), .directory = directory.text}, &cache));
    assert_ok(pc_dataset_new(cache, "race", NULL, &dataset));
    pid_t children[READERS + WRITERS];
    for (unsigned i = 0; i < COUNT_OF(children); i++) {
        if ((children[i] = fork()))
            continue;
        for (unsigned seed = i; shared->reads < READS || shared->writes < LEAST_WRITES;)
            (i < READERS ? read_once : write_once)(dataset, (uint32_t)rand_r(&seed) % KEYS);
        pc_report_hits();
        _exit(0);
    }
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        int status = -1;
        waitpid(children[i], &status, 0);
        shared->errors += status != 0;
    }
    char *json;
    assert_ok(pc_cache_status(cache, &json));
    const char *field = strstr(json, "\"direct_hits\":");
    uint64_t direct = field ? strtoull(field + strlen("\"direct_hits\":"), NULL, 10) : 0;
    free(json);
    print_message("%" PRIu64 " reads, %" PRIu64 " hits, %" PRIu64 " direct, %" PRIu64 " writes: %" PRIu64
                  " wrong, %" PRIu64 " stale, %" PRIu64 " errors\n",
                  +shared->reads, +shared->hits, direct, +shared->writes, +shared->wrong, +shared->stale,
                  +shared->errors);
    pc_dataset_free(dataset);
    pc_cache_free(cache);
    daemon_stop(daemon);
    scratch_remove(directory.text);
    assert_int_equal(shared->wrong + shared->stale + shared->errors, 0);
    assert_true(direct > shared->hits / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(readers_never_see_a_torn_foreign_or_outdated_value)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
