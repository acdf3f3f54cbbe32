/* The core without sockets or threads: each test decides when a job runs and when its result arrives. */
#include "testing.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core.h"
#include "description.h"
#include "hint_layout.h"
#include "identity.h"
#include "key_filter.h"
#include "record.h"
#include "session.h"

struct client {
    struct peer peer;
    struct session *session;
    bool answered;
    struct frame reply;
    const struct hint_table *table;
};

static struct {
    struct runtime runtime;
    struct path path;
    struct data_directory directory;
    struct core *core;
    struct job *lanes[LANE_COUNT];
    size_t commits;
    struct identity identity;
    struct client clients[4];
} world;

static void submit(struct runtime *runtime, enum lane lane, struct job *job) {
    (void)runtime;
    struct job **end = &world.lanes[lane];
    while (*end)
        end = &(*end)->next;
    job->next = NULL;
    *end = job;
    world.commits += lane == LANE_WRITE;
}

static void never_tick(struct runtime *runtime, uint64_t ms) {
    (void)runtime, (void)ms;
}

/* Runs the lane's next job, and leaves its delivery to the caller. */
static struct job *run_next(enum lane lane) {
    struct job *job = world.lanes[lane];
    if (!job)
        abort();
    world.lanes[lane] = job->next;
    job->run(job);
    return job;
}

static void settle(void) {
    while (world.lanes[LANE_READ] || world.lanes[LANE_WRITE]) {
        struct job *job = run_next(world.lanes[LANE_READ] ? LANE_READ : LANE_WRITE);
        job->done(job);
    }
}

static void frame_of(struct frame *frame, struct slice head, struct slice attachment) {
    assert_ok(frame_init(frame, head.data, SIZE_MAX));
    frame->body = malloc(frame_body_size(frame));
    slice_copy(slice_copy(frame->body, slice_after(head, FRAME_PREFIX_SIZE)), attachment);
}

static void receive(struct peer *peer, struct reply *reply) {
    struct client *client = CONTAINER_OF(peer, struct client, peer);
    frame_fini(&client->reply);
    frame_of(&client->reply, buffer_slice(&reply->frame), buffer_slice(&reply->attachment));
    assert_ok(frame_decode(&client->reply));
    struct stat file;
    if (reply->fd_count && fstat(reply->fds[1], &file) == 0)
        client->table = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, reply->fds[1], 0);
    client->answered = true;
    buffer_fini(&reply->frame);
    buffer_fini(&reply->attachment);
}

static bool has_input(struct peer *peer) {
    (void)peer;
    return false;
}

static void ask(struct client *client, struct message request) {
    request.name = slice_of_text(world.identity.name);
    request.fingerprint = slice_of_text(world.identity.fingerprint);
    request.config = slice_of_text("null");
    struct buffer head = {0};
    assert_ok(frame_encode(&head, &request));
    struct frame frame;
    frame_of(&frame, buffer_slice(&head), request.attachment);
    buffer_fini(&head);
    client->answered = false;
    session_handle(client->session, &frame);
}

static void ask_about(struct client *client, enum operation operation, const char *key) {
    ask(client, (struct message){.op = operation, .keys = {(struct slice[]){slice_of_text(key)}, 1}});
}

/* With a second key, of which the table has no copy. */
static void ask_disk_about(struct client *client, const char *key) {
    ask(client, (struct message){.op = OP_GET,
                                 .keys = {(struct slice[]){slice_of_text(key), slice_of_text("absent")}, 2}});
}

static void send_from(struct client *client, enum operation operation, const char *key, uint8_t small_number,
                      struct slice source) {
    struct buffer record = {0};
    record_begin(&record, &(struct record){.key = slice_of_text(key),
                                           .source = source,
                                           .description = slice_of(&small_number, 1)});
    record_seal(record.data, world.identity.seed);
    ask(client, (struct message){.op = operation, .attachment = buffer_slice(&record)});
    buffer_fini(&record);
}

static void send_value(struct client *client, enum operation operation, const char *key,
                       uint8_t small_number) {
    send_from(client, operation, key, small_number, NO_SLICE);
}

static int value_in_reply(const struct client *client) {
    struct record record;
    return record_open(client->reply.message.attachment, world.identity.seed, &record)
               ? record.description.data[0]
               : -1;
}

static bool has_hint(const struct client *client, const char *key) {
    return hint_find(client->table, identity_hash_key(&world.identity, slice_of_text(key)),
                     &(struct hint){0});
}

static struct client *const reader = &world.clients[0];
static struct client *const writer = &world.clients[1];

static int set_up(void **state) {
    (void)state;
    memset(&world, 0, sizeof world);
    world.runtime = (struct runtime){.submit = submit, .tick_within = never_tick};
    world.path = scratch_new();
    identity_init(&world.identity, slice_of_text("d"), slice_of_text("null"));
    assert_ok(data_directory_init(&world.directory, world.path.text));
    assert_ok(core_new(&(struct core_options){.directory = &world.directory, .max_value_size = MIB},
                       &world.runtime, &world.core));
    for (struct client *client = world.clients; client < world.clients + COUNT_OF(world.clients); client++) {
        client->peer = (struct peer){.uid = geteuid(), .send = receive, .has_input = has_input};
        client->session = session_new(world.core, &client->peer);
        ask(client, (struct message){.op = OP_HELLO, .version = PROTOCOL_VERSION});
    }
    send_value(writer, OP_PUT, "k", 1);
    settle();
    ask(reader, (struct message){.op = OP_OPEN, .direct = true});
    settle();
    assert_true(has_hint(reader, "k"));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    settle();
    for (size_t i = 0; i < COUNT_OF(world.clients); i++) {
        session_free(world.clients[i].session);
        frame_fini(&world.clients[i].reply);
    }
    settle();
    core_free(world.core);
    data_directory_fini(&world.directory);
    scratch_remove(world.path.text);
    return 0;
}

static void a_write_is_acknowledged_after_its_commit_and_without_its_old_hint(void **state) {
    (void)state;
    send_value(writer, OP_PUT, "k", 2);
    struct job *commit = run_next(LANE_WRITE);
    assert_false(writer->answered);
    commit->done(commit);
    assert_true(writer->answered);
    assert_false(has_hint(reader, "k"));
    ask_about(reader, OP_GET, "k");
    settle();
    assert_int_equal(value_in_reply(reader), 2);
    assert_true(has_hint(reader, "k"));
}

static void a_read_that_a_write_overtook_publishes_no_hint(void **state) {
    (void)state;
    ask_disk_about(reader, "k");
    struct job *slow_read = run_next(LANE_READ);
    ask_about(writer, OP_DELETE, "k");
    settle();
    slow_read->done(slow_read);
    assert_int_equal(value_in_reply(reader), 1);
    assert_false(has_hint(reader, "k"));
}

static void a_flush_kills_the_table_and_turns_a_waiting_read_into_a_miss(void **state) {
    (void)state;
    ask_disk_about(reader, "k");
    ask(writer, (struct message){.op = OP_FLUSH});
    assert_false(hint_table_live(reader->table));
    struct job *removal = run_next(LANE_WRITE);
    removal->done(removal);
    settle();
    assert_int_equal(reader->reply.message.status, ST_NO_DATASET);
}

static void writes_that_queue_up_share_one_commit_and_keep_their_order(void **state) {
    (void)state;
    world.commits = 0;
    for (size_t i = 0; i < COUNT_OF(world.clients); i++)
        send_value(&world.clients[i], OP_PUT, "k", (uint8_t)(10 + i));
    settle();
    assert_int_equal(world.commits, 2);
    ask_about(reader, OP_GET, "k");
    settle();
    assert_int_equal(value_in_reply(reader), 13);
}

static void a_write_right_after_a_flush_survives_it(void **state) {
    (void)state;
    send_value(&world.clients[2], OP_PUT, "before", 3);
    ask(writer, (struct message){.op = OP_FLUSH});
    send_value(&world.clients[3], OP_PUT, "after", 4);
    settle();
    ask(reader, (struct message){.op = OP_KEYS});
    settle();
    assert_int_equal(reader->reply.message.keys.count, 1);
    assert_true(slice_is(reader->reply.message.keys.items[0], "after"));
}

static void acquire(struct client *client, const char *key) {
    ask(client, (struct message){
                    .op = OP_ACQUIRE, .keys = {(struct slice[]){slice_of_text(key)}, 1}, .wait_ms = 1000});
}

static void a_result_is_served_before_its_commit_and_is_computed_once(void **state) {
    (void)state;
    acquire(writer, "new");
    acquire(reader, "new");
    settle();
    assert_int_equal(writer->reply.message.outcomes.data[0], OUTCOME_MISS);
    assert_false(reader->answered);
    send_value(writer, OP_FILL, "new", 5);
    assert_true(writer->answered && reader->answered && world.lanes[LANE_WRITE]);
    assert_int_equal(value_in_reply(reader), 5);
}

static void an_uncommitted_result_hides_the_record_that_it_replaces(void **state) {
    (void)state;
    static const uint8_t source[DIGEST_SIZE] = {1};
    ask(writer, (struct message){.op = OP_ACQUIRE,
                                 .keys = {(struct slice[]){slice_of_text("k")}, 1},
                                 .sources = {(struct slice[]){slice_of(source, sizeof source)}, 1}});
    settle();
    ask_disk_about(reader, "k");
    struct job *slow_read = run_next(LANE_READ);
    send_from(writer, OP_FILL, "k", 5, slice_of(source, sizeof source));
    slow_read->done(slow_read);
    assert_false(has_hint(reader, "k"));
    ask_about(reader, OP_GET, "k");
    assert_int_equal(value_in_reply(reader), 5);
}

static void a_put_on_its_way_beats_a_lease_taken_after_it(void **state) {
    (void)state;
    send_value(writer, OP_PUT, "new", 1);
    acquire(reader, "new");
    struct job *probe = run_next(LANE_READ);
    probe->done(probe);
    send_value(reader, OP_FILL, "new", 2);
    settle();
    ask_about(reader, OP_GET, "new");
    settle();
    assert_int_equal(value_in_reply(reader), 1);
}

static void a_new_key_is_leased_without_the_disk(void **state) {
    (void)state;
    acquire(writer, "new");
    assert_true(writer->answered && !world.lanes[LANE_READ]);
    assert_int_equal(writer->reply.message.outcomes.data[0], OUTCOME_MISS);
}

static void a_key_filter_has_every_key_that_was_added_and_few_others(void **state) {
    (void)state;
    enum { COUNT = 100000 };
    struct key_filter filter = {.is_complete = true};
    size_t found[2] = {0};
    for (uint64_t i = 0; i < COUNT; i++)
        key_filter_add(&filter, checksum_64(slice_of(&i, sizeof i), 0));
    for (uint64_t i = 0; i < 2ULL * COUNT; i++)
        found[i / COUNT] += key_filter_may_have(&filter, checksum_64(slice_of(&i, sizeof i), 0));
    assert_int_equal(found[0], COUNT);
    assert_in_range(found[1], 0, COUNT / 20);
    key_filter_fini(&filter);
    assert_true(key_filter_may_have(&filter, 1));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_write_is_acknowledged_after_its_commit_and_without_its_old_hint),
        TEST(a_read_that_a_write_overtook_publishes_no_hint),
        TEST(a_flush_kills_the_table_and_turns_a_waiting_read_into_a_miss),
        TEST(writes_that_queue_up_share_one_commit_and_keep_their_order),
        TEST(a_write_right_after_a_flush_survives_it),
        TEST(a_result_is_served_before_its_commit_and_is_computed_once),
        TEST(an_uncommitted_result_hides_the_record_that_it_replaces),
        TEST(a_put_on_its_way_beats_a_lease_taken_after_it),
        TEST(a_new_key_is_leased_without_the_disk),
        TEST(a_key_filter_has_every_key_that_was_added_and_few_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
