#include "tolerance.h"

#include <inttypes.h>
#include <math.h>

#include "canonical.h"

/* Canonical JSON writes 1.0 as an integer, and a field with 0 is as one that is not named. */
static status_t normalize(const json_t *given, json_t **tolerance) {
    *tolerance = NULL;
    if (json_number_value(given) > 0)
        return (*tolerance = json_real(json_number_value(given))) ? ST_OK : fail_memory();
    json_auto_t *fields = NULL;
    const char *name;
    json_t *number;
    json_object_foreach ((json_t *)given, name, number) {
        if (json_number_value(number) <= 0)
            continue;
        fields = fields ? fields : json_object();
        if (json_object_set_new(fields, name, json_real(json_number_value(number))) != 0)
            return fail_memory();
    }
    *tolerance = json_incref(fields);
    return ST_OK;
}

status_t tolerance_read(struct slice config, json_t **tolerance) {
    json_auto_t *parsed = NULL;
    *tolerance = NULL;
    if (memmem(config.data, config.size, TOLERANCE_KEY, strlen(TOLERANCE_KEY)))
        TRY(canonical_parse(config, &parsed));
    return normalize(json_object_get(parsed, TOLERANCE_KEY), tolerance);
}

/* These two give NULL for a text that is malformed. */
static json_t *parse_number(const char *text) {
    bool is_fraction = strncmp(text, "1/", 2) == 0;
    double number;
    if (!text_parse_number(is_fraction ? text + 2 : text, &number) || (is_fraction && number < 1) ||
        number > 1e300)
        return NULL;
    return json_real(is_fraction ? 1 / number : number);
}

static json_t *parse_fields(const char *text) {
    json_auto_t *fields = json_object();
    do {
        size_t name_size = strcspn(text, "=,");
        size_t size = strcspn(text, ",");
        if (!name_size || name_size == size || json_object_getn(fields, text, name_size))
            return NULL;
        json_t *number = parse_number(FORMAT("%.*s", (int)(size - name_size - 1), text + name_size + 1));
        if (json_object_setn_new(fields, text, name_size, number) != 0)
            return NULL;
        text += size;
    } while (*text++);
    return json_incref(fields);
}

status_t tolerance_parse(const char *text, json_t **tolerance) {
    *tolerance = NULL;
    json_auto_t *given = text[0] == '{'      ? json_loads(text, JSON_REJECT_DUPLICATES, NULL)
                         : strchr(text, '=') ? parse_fields(text)
                                             : parse_number(text);
    bool is_fit = given != NULL;
    const char *name;
    json_t *number;
    json_object_foreach (given, name, number)
        is_fit &= json_is_number(number) && json_number_value(number) >= 0;
    return is_fit
               ? normalize(given, tolerance)
               : fail(ST_BAD_ARGUMENT,
                      "--tolerance takes the largest error in a float, as in 1/64 or mel=1/64,f0=0.5, not %s",
                      QUOTE_TEXT(text));
}

status_t tolerance_of_options(double number, const char *fields, json_t **tolerance) {
    *tolerance = NULL;
    if (!(number >= 0) || isinf(number))
        return fail(ST_BAD_ARGUMENT, "tolerance must be a positive number, not %g", number);
    if (number > 0 && fields)
        return fail(ST_BAD_ARGUMENT, "give tolerance or field_tolerances, not both");
    if (fields)
        return tolerance_parse(fields, tolerance);
    return number == 0 || (*tolerance = json_real(number)) ? ST_OK : fail_memory();
}

static struct formatted describe(const json_t *tolerance) {
    if (!json_is_object(tolerance))
        return text_format("%g", json_number_value(tolerance));
    struct formatted text = {0};
    const char *name;
    json_t *number;
    json_object_foreach ((json_t *)tolerance, name, number)
        text = text_format("%s%s%s=%g", text.text, text.text[0] ? "," : "", name, json_number_value(number));
    return text;
}

status_t tolerance_check(const json_t *asked, const json_t *found) {
    if (!asked || json_equal(asked, found))
        return ST_OK;
    return fail(ST_BAD_ARGUMENT, "its tolerance is %s, not %s; leave the option out", describe(found).text,
                describe(asked).text);
}

status_t tolerance_add(json_t **config, const json_t *tolerance) {
    json_auto_t *found = NULL;
    TRY(normalize(json_object_get(*config, TOLERANCE_KEY), &found));
    if (!tolerance || found)
        return tolerance_check(tolerance, found);
    if (!json_is_object(*config))
        *config = json_is_null(*config) ? json_object() : json_pack("{s:o}", "$config", *config);
    return json_object_set(*config, TOLERANCE_KEY, (json_t *)tolerance) == 0 ? ST_OK : fail_memory();
}

const json_t *tolerance_of_name(const json_t *tolerance, struct slice name) {
    return json_is_object(tolerance)
               ? json_object_getn(tolerance, name.size ? (const char *)name.data : "", name.size)
               : tolerance;
}

const json_t *tolerance_of_index(const json_t *tolerance, int64_t index) {
    return json_is_object(tolerance) ? json_object_get(tolerance, FORMAT("%" PRId64, index)) : tolerance;
}

double tolerance_largest(const json_t *tolerance) {
    double largest = json_number_value(tolerance);
    const char *name;
    json_t *number;
    json_object_foreach ((json_t *)tolerance, name, number)
        largest = fmax(largest, json_number_value(number));
    return largest;
}
