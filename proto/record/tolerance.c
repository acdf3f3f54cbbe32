#include "tolerance.h"

#include "canonical.h"

static double tolerance_of(const json_t *config) {
    double tolerance = json_number_value(json_object_get(config, TOLERANCE_KEY));
    return tolerance > 0 ? tolerance : 0;
}

status_t tolerance_read(struct slice config, double *tolerance) {
    json_t *parsed = NULL;
    bool may_have = memmem(config.data, config.size, TOLERANCE_KEY, strlen(TOLERANCE_KEY));
    status_t status = may_have ? canonical_parse(config, &parsed) : ST_OK;
    *tolerance = tolerance_of(parsed);
    json_decref(parsed);
    return status;
}

status_t tolerance_check(double asked, double found) {
    if (asked == 0 || asked == found)
        return ST_OK;
    return fail(ST_BAD_ARGUMENT, "its tolerance is %g, not %g; leave the option out", found, asked);
}

status_t tolerance_add(json_t **config, double tolerance) {
    if (tolerance == 0 || tolerance_of(*config) > 0)
        return tolerance_check(tolerance, tolerance_of(*config));
    if (!json_is_object(*config))
        *config = json_is_null(*config) ? json_object() : json_pack("{s:o}", "$config", *config);
    return json_object_set_new(*config, TOLERANCE_KEY, json_real(tolerance)) == 0 ? ST_OK : fail_memory();
}
