/* The daemon's status, and a dataset's contents, in the forms that `status` and `show` print. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "phonocache.h"
#include "status.h"

/* An indented message for each of an entry's "builds" that is stale or damaged. */
void report_stale_builds(const json_t *dataset);
void report_status(const json_t *status);
/* Rates since `earlier`, and the clients. */
void report_activity(const json_t *status, const json_t *earlier, double seconds);
/* In the text format of Prometheus. */
void report_metrics(const json_t *status);

struct show_options {
    const char *field; /* may be NULL */
    int axis;          /* of time; -1 to guess it */
    bool as_json;
};

MUST_CHECK status_t report_lengths(pc_dataset *dataset, const struct show_options *options);
MUST_CHECK status_t report_record(pc_dataset *dataset, const char *key, const struct show_options *options);
