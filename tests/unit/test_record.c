#include "testing.h"

#include <stdlib.h>

#include "checksum_path.h"
#include "coding.h"
#include "description.h"
#include "identity.h"
#include "record.h"
#include "trace.h"

static struct buffer make_record(uint64_t seed, struct slice source, unsigned dtype, struct slice data) {
    struct buffer description = {0};
    description_append(&description, &(struct node){.kind = NODE_ARRAY,
                                                    .dtype = (uint8_t)dtype,
                                                    .ndim = 1,
                                                    .shape = {data.size / dtype_size(dtype)}});
    struct buffer record = {0};
    slice_copy(record_begin(&record, &(struct record){.key = slice_of_text("a1"),
                                                      .source = source,
                                                      .description = buffer_slice(&description),
                                                      .payload_size = data.size}),
               data);
    record_seal(record.data, seed);
    buffer_fini(&description);
    return record;
}

static struct buffer documented_example(struct identity *identity) {
    identity_init(identity, slice_of_text("lj/tokens"), slice_of_text("{\"voice\":\"en-us\"}"));
    uint8_t source[DIGEST_SIZE];
    checksum_128(slice_of_text("Hi."), 0, source);
    const int32_t ids[] = {7, 8, 9};
    return make_record(identity->seed, slice_of(source, sizeof source), DTYPE_INT32,
                       slice_of(ids, sizeof ids));
}

static struct record opened(const struct buffer *bytes, uint64_t seed) {
    struct record record;
    assert_true(record_open(buffer_slice(bytes), seed, &record));
    return record;
}

/* Takes over `bytes`. */
static struct buffer with_entry(struct buffer bytes, uint64_t seed, struct trace_entry entry) {
    struct record record = opened(&bytes, seed);
    struct buffer trace = {0};
    struct buffer traced = {0};
    trace_append(&trace, entry);
    assert_ok(record_append_retraced(&traced, &record, buffer_slice(&trace)));
    record_seal(traced.data, seed);
    buffer_fini(&trace);
    buffer_fini(&bytes);
    return traced;
}

#define LEXICON ((struct trace_entry){TRACE_FILE, slice_of_text("lex.txt"), 0x1122334455667788})

static struct buffer zeros(uint64_t seed, bool is_coded) {
    static const uint8_t data[400];
    struct buffer made = make_record(seed, NO_SLICE, DTYPE_INT32, slice_of(data, sizeof data));
    assert_ok(is_coded ? coding_compress(&made, 0, NULL) : ST_OK);
    record_seal(made.data, seed);
    assert_int_equal(opened(&made, seed).is_coded, is_coded);
    return made;
}

/* Takes over both. */
static void assert_same_bytes(struct buffer made, struct buffer expected) {
    assert_int_equal(made.size, expected.size);
    assert_memory_equal(made.data, expected.data, made.size);
    buffer_fini(&made);
    buffer_fini(&expected);
}

static void writes_the_documented_bytes(void **state) {
    (void)state;
    struct identity identity;
    assert_same_bytes(documented_example(&identity), documented_vector("storage.md", "record"));
    assert_same_bytes(with_entry(documented_example(&identity), identity.seed, LEXICON),
                      documented_vector("storage.md", "traced"));
}

static void notices_every_flipped_bit_every_cut_and_another_dataset(void **state) {
    (void)state;
    struct identity identity;
    struct buffer plain = documented_example(&identity);
    uint64_t seed = identity.seed;
    struct buffer forms[] = {plain, zeros(seed, true),
                             with_entry(documented_example(&identity), seed, LEXICON),
                             with_entry(zeros(seed, true), seed, LEXICON)};
    for (struct buffer *made = forms; made < forms + COUNT_OF(forms); made++) {
        struct record record = opened(made, seed);
        assert_false(record_open(buffer_slice(made), seed + 1, &record));
        for (size_t bit = 0; bit < 8 * made->size; bit++) {
            made->data[bit / 8] ^= 1 << bit % 8;
            assert_false(record_open(buffer_slice(made), seed, &record));
            made->data[bit / 8] ^= 1 << bit % 8;
            assert_false(record_open(slice_of(made->data, bit / 8), seed, &record));
        }
        buffer_fini(made);
    }
}

static void coding_keeps_a_trace_and_a_trace_leaves_the_values_digest(void **state) {
    (void)state;
    struct buffer bare = zeros(1, false);
    struct buffer traced = with_entry(zeros(1, false), 1, LEXICON);
    struct record bare_record = opened(&bare, 1);
    struct record record = opened(&traced, 1);
    uint64_t digest = record_value_digest(&bare_record);
    assert_int_equal(record_format(&record), FORMAT_TRACED);
    assert_int_equal(record.head_size % ARRAY_ALIGNMENT, 0);
    assert_int_equal(record_value_digest(&record), digest);

    assert_ok(coding_compress(&traced, 0, NULL));
    record_seal(traced.data, 1);
    record = opened(&traced, 1);
    struct buffer decoded = {0};
    assert_ok(coding_append_plain(&decoded, &record, 1));
    assert_same_bytes(decoded, with_entry(bare, 1, LEXICON));

    traced = with_entry(traced, 1, (struct trace_entry){.kind = TRACE_VALUE, .digest = digest});
    record = opened(&traced, 1);
    assert_true(record.is_coded);
    assert_int_equal(record_value_digest(&record), digest);
    buffer_fini(&traced);
}

static void a_trace_that_is_cut_short_ends_in_an_unknown_entry(void **state) {
    (void)state;
    struct buffer trace = {0};
    trace_append(&trace, LEXICON);
    size_t first = trace.size;
    trace_append(&trace, LEXICON);
    for (size_t size = first + 1; size <= trace.size; size++) {
        struct slice rest = slice_of(trace.data, size);
        struct trace_entry entry;
        assert_true(trace_next(&rest, &entry) && slice_is(entry.name, "lex.txt"));
        assert_int_equal(entry.digest, LEXICON.digest);
        assert_true(trace_next(&rest, &entry));
        assert_int_equal(entry.kind, size == trace.size ? TRACE_FILE : TRACE_UNKNOWN);
        assert_false(trace_next(&rest, &entry));
    }
    buffer_append(&trace, "\0\0\0", 3);
    assert_int_equal(trace_entries(buffer_slice(&trace)).size, 2 * first);
    buffer_fini(&trace);
}

static void checks_blocks_alone(void **state) {
    (void)state;
    static uint8_t data[2 * RECORD_BLOCK_SIZE + 5];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(i * 7 + i / 1000);
    struct buffer made = make_record(1, NO_SLICE, DTYPE_UINT8, slice_of(data, sizeof data));
    struct record record;
    assert_true(record_open(buffer_slice(&made), 1, &record));
    size_t limit = record_block_limit(&record);
    assert_true(limit == 8192 && record_block_count(&record) == 17 &&
                record_format(&record) == FORMAT_TRACED);
    assert_int_equal(record.head_size % ARRAY_ALIGNMENT, 0);
    made.data[record.head_size + limit] ^= 1;
    for (size_t block = 0; block < 17; block++)
        assert_int_equal(record_block_intact(&record, block, made.data + record.head_size + block * limit),
                         block != 1);
    assert_true(record_open_part(buffer_slice(&made), 1, slice_of("\x01", 1), &record));
    assert_false(record_open_part(buffer_slice(&made), 1, slice_of("\x03", 1), &record));
    buffer_fini(&made);
}

static void the_chosen_vector_path_agrees_with_the_plain_one(void **state) {
    (void)state;
    static uint8_t data[5000];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(i * i >> 3);
    for (size_t size = 0; size < sizeof data; size += 13)
        assert_int_equal(checksum_64(slice_of(data + 1, size), size % 3),
                         checksum_path_baseline.hash_64(slice_of(data + 1, size), size % 3));
}

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)

static void refuses_descriptions_of_no_value(void **state) {
    (void)state;
    const struct slice unfit[] = {
        BYTES(""),
        BYTES("\xc0"),                                                 /* a bare null */
        BYTES("\x01\x02"),                                             /* two values */
        BYTES("\x92\x01"),                                             /* a list cut short */
        BYTES("\xdd\xff\xff\xff\xff"),                                 /* four billion items */
        BYTES("\x81\xc3\x01"),                                         /* a boolean as a key */
        BYTES("\xa1\xff"),                                             /* not UTF-8 */
        BYTES("\xd5\x01\x63\x00"),                                     /* an unknown dtype */
        BYTES("\xd5\x01\x04\x00"),                                     /* an int32 without its four bytes */
        BYTES("\xd4\x09\x00"),                                         /* an unknown extension */
        BYTES("\xcf\xff\xff\xff\xff\xff\xff\xff\xff"),                 /* past int64 */
        BYTES("\xc7\x12\x01\x05\x00\0\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0"), /* a size that wraps to 0 */
    };
    struct description_extent extent;
    for (size_t i = 0; i < COUNT_OF(unfit); i++)
        assert_false(description_valid(unfit[i], 0, &extent));
    uint8_t nested[MAX_DEPTH + 2];
    memset(nested, 0x91, sizeof nested);
    nested[MAX_DEPTH + 1] = 1;
    assert_false(description_valid(slice_of(nested, sizeof nested), 0, &extent));
    assert_true(description_valid(slice_of(nested + 1, sizeof nested - 1), 0, &extent));
    assert_int_equal(extent.nodes, MAX_DEPTH + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_the_documented_bytes),
        cmocka_unit_test(notices_every_flipped_bit_every_cut_and_another_dataset),
        cmocka_unit_test(coding_keeps_a_trace_and_a_trace_leaves_the_values_digest),
        cmocka_unit_test(a_trace_that_is_cut_short_ends_in_an_unknown_entry),
        cmocka_unit_test(checks_blocks_alone),
        cmocka_unit_test(the_chosen_vector_path_agrees_with_the_plain_one),
        cmocka_unit_test(refuses_descriptions_of_no_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
