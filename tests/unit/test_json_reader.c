/* Fingerprints depend on the reader's agreeing with Jansson's. */
#include "canonical.h"
#include "json_reader.h"
#include "testing.h"

static bool compare_with_jansson(struct slice text) {
    json_t *theirs = json_loadb(text.size ? (const char *)text.data : "", text.size,
                                JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    json_t *ours;
    assert_int_equal(json_reader_parse(text, &ours), theirs ? ST_OK : ST_BAD_ARGUMENT);
    if (!theirs)
        return false;
    struct buffer spelled[2] = {0};
    canonical_append(&spelled[0], ours);
    canonical_append(&spelled[1], theirs);
    assert_string_equal(buffer_text(&spelled[0]), buffer_text(&spelled[1]));
    buffer_fini(&spelled[0]);
    buffer_fini(&spelled[1]);
    json_decref(ours);
    json_decref(theirs);
    return true;
}

static void test_every_small_edit_is_read_as_jansson_reads_it(void **state) {
    (void)state;
    static const char *const samples[] = {
        " {\"a\" : [1, -0, -0.0, 2.5e+3, 1E-400, 1e308, true,false , null, {}, [ ]],\r\n\t\"b\":{\"\":10}} ",
        "[9223372036854775807,-9223372036854775808,0.1234567890123456789012345]",
        "{\"\\u0001\":\"\\\"\\\\\\/\\b\\f\\n\\r\\t \\u0000\\u00e9\\uD83D\\ude00\\udbff\\udfff\"}",
        "\"\xc3\xa9\xe2\x82\xac\xed\x9f\xbf\xf4\x8f\xbf\xbf\"",
        "0",
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct slice sample = slice_of_text(samples[i]);
        assert_true(compare_with_jansson(sample));
        for (size_t at = 0; at < sample.size; at++) {
            compare_with_jansson(slice_of(sample.data, at));
            /* Each byte is put in before, and in the place of, this one. 0 stands for none. */
            for (unsigned edit = 0; edit < 512; edit++) {
                uint8_t edited[256];
                uint8_t byte = (uint8_t)(edit / 2);
                uint8_t *end = slice_copy(edited, slice_of(sample.data, at));
                end = slice_copy(end, slice_of(&byte, byte != 0));
                end = slice_copy(end, slice_after(sample, at + edit % 2));
                compare_with_jansson(slice_of(edited, (size_t)(end - edited)));
            }
        }
    }
}

static void test_nesting_has_janssons_limit(void **state) {
    (void)state;
    static char text[2 * (JSON_PARSER_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_false(compare_with_jansson(slice_of(text, sizeof text)));
    assert_true(compare_with_jansson(slice_of(text + 1, sizeof text - 2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_small_edit_is_read_as_jansson_reads_it),
        cmocka_unit_test(test_nesting_has_janssons_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
