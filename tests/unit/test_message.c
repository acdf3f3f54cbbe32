#include "testing.h"

#include <stdlib.h>

#include "message.h"

static status_t decode(struct slice message, struct frame *frame) {
    *frame = (struct frame){.body = (uint8_t *)slice_duplicate(message), .message_size = message.size};
    return frame_decode(frame);
}

static void writes_and_reads_the_documented_bytes(void **state) {
    (void)state;
    struct slice keys[] = {slice_of_text("a1"), slice_of_text("a2")};
    struct message request = {.id = 2,
                              .op = OP_GET,
                              .name = slice_of_text("lj/tokens"),
                              .fingerprint = slice_of_text("a0836c60dad33ea4"),
                              .keys = {keys, 2}};
    struct buffer made = {0};
    assert_ok(frame_encode(&made, &request));
    struct buffer documented = documented_vector("protocol.md", "get");
    assert_int_equal(made.size, documented.size);
    assert_memory_equal(made.data, documented.data, made.size);

    struct frame frame;
    assert_ok(decode(slice_after(buffer_slice(&documented), FRAME_PREFIX_SIZE), &frame));
    assert_int_equal(frame.message.op, OP_GET);
    assert_int_equal(frame.message.keys.count, 2);
    assert_true(slice_is(frame.message.keys.items[1], "a2"));
    frame_fini(&frame);
    buffer_fini(&made);
    buffer_fini(&documented);
}

static void every_operation_and_field_is_documented(void **state) {
    (void)state;
    struct buffer page = {0};
    assert_ok(file_read(DOCS "/protocol.md", 1 << 20, &page));
#define X(constant, code, handler) assert_contains(buffer_text(&page), "| " #code " | `" #constant "` |");
    OPERATIONS(X)
#undef X
#define X(name, type) assert_contains(buffer_text(&page), "| `" #name "` |");
    MESSAGE_FIELDS(X)
#undef X
#define X(name, code) assert_contains(buffer_text(&page), "| " #code " | `" #name "` |");
    STATUS_CODES(X)
#undef X
    buffer_fini(&page);
}

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)

static void refuses_malformed_messages(void **state) {
    (void)state;
    const struct slice unfit[] = {
        BYTES("\xc1"),
        BYTES("\x90"),                                          /* no map */
        BYTES("\x80\x00"),                                      /* more after the map */
        BYTES("\x81\xa2id\xa1x"),                               /* a string for a number */
        BYTES("\x81\xa2id\xff"),                                /* a negative number */
        BYTES("\x81\xa4name\xa1\xff"),                          /* not UTF-8 */
        BYTES("\x81\xa4keys\x91\x01"),                          /* a number among the keys */
        BYTES("\x81\xa4keys\xdd\x20\x00\x00\x00"),              /* would make msgpack-c reserve 12 GiB */
        BYTES("\x81\xa1x\x91\x91\x91\x91\x91\x91\x91\x91\x01"), /* too deep */
    };
    for (size_t i = 0; i < COUNT_OF(unfit); i++) {
        struct frame frame;
        assert_int_equal(decode(unfit[i], &frame), ST_PROTOCOL);
        frame_fini(&frame);
    }
}

static void ignores_fields_of_later_versions(void **state) {
    (void)state;
    struct frame frame;
    assert_ok(decode(BYTES("\x82\xa5later\x92\x01\x80\xa2id\x07"), &frame));
    assert_int_equal(frame.message.id, 7);
    frame_fini(&frame);
}

static void keeps_lists_apart_among_unknown_keys(void **state) {
    (void)state;
    struct frame frame;
    /* {keys: ["x"], [1]: {}, sources: [b"1", b"2"], keys: ["y", "z"]} */
    assert_ok(decode(
        BYTES(
            "\x84\xa4keys\x91\xa1x\x91\x01\x80\xa7sources\x92\xc4\x01\x31\xc4\x01\x32\xa4keys\x92\xa1y\xa1z"),
        &frame));
    assert_int_equal(frame.message.keys.count, 2);
    assert_true(slice_is(frame.message.keys.items[1], "z"));
    assert_true(slice_is(frame.message.sources.items[0], "1"));
    frame_fini(&frame);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_and_reads_the_documented_bytes),
        cmocka_unit_test(every_operation_and_field_is_documented),
        cmocka_unit_test(refuses_malformed_messages),
        cmocka_unit_test(ignores_fields_of_later_versions),
        cmocka_unit_test(keeps_lists_apart_among_unknown_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
