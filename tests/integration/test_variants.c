/* The calls of variants.h against a real daemon. A lock that is wrongly kept makes a test hang. */
#include "testing.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bounds.h"
#include "clock.h"
#include "variants.h"

enum { HOUR = 3600 };

static struct path directory;
static pid_t daemon_pid;
static pc_cache *cache;
static pthread_barrier_t both;

static int set_up(void **state) {
    (void)state;
    directory = scratch_new();
    daemon_pid = daemon_start(directory.text);
    assert_ok(pc_cache_new(&(pc_options){.size = sizeof(pc_options), .directory = directory.text}, &cache));
    return pthread_barrier_init(&both, NULL, 2);
}

static int tear_down(void **state) {
    (void)state;
    pc_cache_free(cache);
    daemon_stop(daemon_pid);
    scratch_remove(directory.text);
    return pthread_barrier_destroy(&both);
}

static pc_dataset *open_dataset(const char *config) {
    pc_dataset *dataset;
    assert_ok(pc_dataset_new(
        cache, "d", &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = config}, &dataset));
    return dataset;
}

static void evidence_comes_back_up_to_its_limit(void **state) {
    (void)state;
    static char text[MAX_CONFIG_SIZE];
    memset(text, 'x', sizeof text);
    pc_dataset *first = open_dataset("1");
    pc_dataset *second = open_dataset("2");
    json_auto_t *largest = json_pack("{s:s%}", "a", text, sizeof text - strlen("{'a':''}"));
    json_auto_t *larger = json_pack("{s:s%}", "a", text, sizeof text);
    json_auto_t *small = json_pack("{s:[f,s]}", "a", 1.0, "\n");
    assert_ok(variant_set_evidence(first, largest));
    assert_ok(variant_set_evidence(second, small));
    assert_int_equal(variant_set_evidence(second, larger), ST_BAD_ARGUMENT);
    json_auto_t *all = NULL;
    json_auto_t *one = NULL;
    assert_ok(variants_describe(cache, "d", NULL, false, &all));
    assert_ok(variants_describe(cache, "d", pc_dataset_fingerprint(second), true, &one));
    assert_true(json_array_size(all) == 2 && json_array_size(one) == 1);
    assert_true(json_equal(json_object_get(json_array_get(all, 0), "evidence"), largest));
    assert_true(json_equal(json_object_get(json_array_get(one, 0), "evidence"), small));
    pc_dataset_free(first);
    pc_dataset_free(second);
}

static struct lock *take(const char *name, double timeout) {
    struct lock *lock;
    if (cache_lock(cache, name, timeout, &lock) != ST_OK)
        abort();
    return lock;
}

static void run_in_two_threads(void *(*work)(void *), void *first, void *second) {
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, work, first), 0);
    work(second);
    pthread_join(other, NULL);
}

static void *count_slowly(void *counter) {
    for (int i = 0; i < 50; i++) {
        struct lock *outer = take("counter", HOUR);
        cache_unlock(take("counter", HOUR));
        int seen = atomic_load((atomic_int *)counter);
        clock_sleep_ms(1);
        atomic_store((atomic_int *)counter, seen + 1);
        cache_unlock(outer);
    }
    return NULL;
}

static void one_thread_has_a_lock_and_may_take_it_again(void **state) {
    (void)state;
    atomic_int counter = 0;
    run_in_two_threads(count_slowly, &counter, &counter);
    assert_int_equal(counter, 100);
}

static void *take_crosswise(void *name) {
    struct lock *own = take(name, HOUR);
    pthread_barrier_wait(&both);
    cache_unlock(take(strcmp(name, "a") == 0 ? "b" : "a", HOUR));
    cache_unlock(own);
    return NULL;
}

static void a_cycle_of_waiters_is_broken(void **state) {
    (void)state;
    run_in_two_threads(take_crosswise, "a", "b");
}

static bool at_once(void *context) {
    (void)context;
    return true;
}

static void *wait_until_interrupted(void *status) {
    pc_cache *impatient;
    struct lock *lock;
    pc_options options = {.size = sizeof options, .directory = directory.text, .interrupted = at_once};
    if (pc_cache_new(&options, &impatient) == ST_OK)
        *(status_t *)status = cache_lock(impatient, "held", HOUR, &lock);
    pc_cache_free(impatient);
    return NULL;
}

static void a_waiter_goes_on_at_its_timeout_an_interruption_or_the_holders_death(void **state) {
    (void)state;
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t holder = fork();
    if (holder == 0 && write(ready[1], take("held", HOUR), 1) == 1)
        pause();
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
    status_t status = ST_OK;
    wait_until_interrupted(&status);
    cache_unlock(take("held", 0.05));
    kill(holder, SIGKILL);
    assert_int_equal(status, ST_INTERRUPTED);
    cache_unlock(take("held", HOUR));
    waitpid(holder, NULL, 0);
}

static void a_forked_child_neither_holds_nor_releases_a_lock(void **state) {
    (void)state;
    struct lock *lock = take("held", HOUR);
    pid_t child = fork();
    status_t status = ST_OK;
    if (child == 0) {
        cache_unlock(lock);
        wait_until_interrupted(&status);
        _exit(status);
    }
    waitpid(child, &status, 0);
    assert_int_equal(WEXITSTATUS(status), ST_INTERRUPTED);
    cache_unlock(lock);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evidence_comes_back_up_to_its_limit),
        cmocka_unit_test(one_thread_has_a_lock_and_may_take_it_again),
        cmocka_unit_test(a_cycle_of_waiters_is_broken),
        cmocka_unit_test(a_waiter_goes_on_at_its_timeout_an_interruption_or_the_holders_death),
        cmocka_unit_test(a_forked_child_neither_holds_nor_releases_a_lock),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
