#include "testing.h"

#include "canonical.h"
#include "config_diff.h"
#include "text.h"

static void configs_have_one_spelling(void **state) {
    (void)state;
    const char *const pairs[][2] = {
        {"{ \"b\": [1, 2.50], \"a\": {\"z\": null, \"y\": true} }",
         "{\"a\":{\"y\":true,\"z\":null},\"b\":[1,2.5]}"},
        {"[0.1, 1e2, 1e16, 0.0001, 1e-5, -0.0, 123456.789e3]",
         "[0.1,100.0,1e+16,0.0001,1e-05,-0.0,123456789.0]"},
        {"\"\\u00e9\\n\\u009b\\/\\\"\"", "\"é\\u000a\\u009b/\\\"\""},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct buffer out = {0};
        assert_ok(canonical_rewrite(slice_of_text(pairs[i][0]), &out));
        assert_string_equal(buffer_text(&out), pairs[i][1]);
        buffer_fini(&out);
    }
    assert_int_equal(canonical_rewrite(slice_of_text("{\"a\":1,\"a\":2}"), &(struct buffer){0}),
                     ST_BAD_ARGUMENT);
}

static void differences_name_their_fields(void **state) {
    (void)state;
    struct buffer out = {0};
    config_diff(&out, "{\"audio\":{\"hop\":256,\"n\":1},\"l\":[1,2]}",
                "{\"audio\":{\"hop\":512,\"n\":1},\"l\":[1,3],\"v\":\"de\"}");
    assert_string_equal(buffer_text(&out), "audio.hop: 256 vs 512, l[1]: 2 vs 3, v: unset vs \"de\"");
    buffer_fini(&out);
}

static void quoting_disarms_and_shortens(void **state) {
    (void)state;
    assert_string_equal(QUOTE_TEXT("é\x1b[2J\n\xff\xc2\x9b"), "\"é\\x1b[2J\\n\\xff\\u009b\"");
    struct buffer text = {0};
    for (int i = 0; i < 2000; i++)
        buffer_append_text(&text, i == 1999 ? "end" : "語");
    struct quoted quoted = text_quote(buffer_slice(&text));
    assert_true(utf8_valid(slice_of_text(quoted.text)));
    assert_contains(quoted.text, "語...語");
    assert_contains(quoted.text, "end\"");
    buffer_fini(&text);
}

static void utf8_is_strict(void **state) {
    (void)state;
    const char *const invalid[] = {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                   "\xe2\x82", "\x80",         "\xe0\x80\xaf"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_false(utf8_valid(slice_of_text(invalid[i])));
    assert_true(utf8_valid(slice_of_text("aé語\xf0\x9f\x98\x80")));
}

static void sizes_are_read_as_typed(void **state) {
    (void)state;
    uint64_t size;
    assert_true(text_parse_size("1.5GiB", &size) && size == 3ULL << 29);
    assert_true(text_parse_size("64k", &size) && size == 65536);
    assert_true(text_parse_size("10 MB", &size) && size == 10 << 20);
    assert_false(text_parse_size("-1", &size) || text_parse_size("1X", &size) || text_parse_size("", &size));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(configs_have_one_spelling),    cmocka_unit_test(differences_name_their_fields),
        cmocka_unit_test(quoting_disarms_and_shortens), cmocka_unit_test(utf8_is_strict),
        cmocka_unit_test(sizes_are_read_as_typed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
