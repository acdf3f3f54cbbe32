#include <stdio.h>

#include "files.h"
#include "json_fields.h"
#include "report.h"

struct metric {
    const char *name, *field, *help;
};

static const struct metric of_daemon[] = {
    {"uptime_seconds", "uptime_seconds", "Time since the daemon started"},
    {"connections", "connections", "Open connections"},
    {"unreadable_datasets", "unreadable", "Datasets that could not be read at all"},
    {"max_size_bytes", "max_size", "The limit on the sum of the data files, or 0"},
    {"refused_writes_total", "refused_writes", "Writes that were refused for want of space"},
};

static const struct metric of_datasets[] = {
    {"records", "records", "Stored records"},
    {"file_bytes", "file_bytes", "Size of the data file"},
    {"last_used_timestamp_seconds", "last_used", "When it was last read or written"},
    {"saved_seconds", "seconds_saved", "Hits times the mean time of a computation"},
    {"hits_total", "hits", "Reads that found their record"},
    {"direct_hits_total", "direct_hits", "Hits that did not go through the socket"},
    {"misses_total", "misses", "Reads that found no record"},
    {"stale_total", "stale", "Reads that found a record from another source"},
    {"corrupt_total", "corrupt", "Reads that found a record which fails its checksum"},
    {"lease_waits_total", "lease_waits", "Reads that waited for another process's result"},
    {"computed_total", "computed", "Values that were computed"},
    {"writes_total", "writes", "Records that were written"},
    {"lost_records_total", "lost", "Records that were lost to damage"},
};

static void introduce(const struct metric *metric) {
    printf("# HELP phonocache_%s %s.\n# TYPE phonocache_%s %s\n", metric->name, metric->help, metric->name,
           path_has_suffix(metric->name, "_total") ? "counter" : "gauge");
}

/* A backslash is doubled before control characters are escaped with one, so that two names never give one
 * label. */
static void print_label(const char *name) {
    for (const char *c = name; *c; c++) {
        if ((uint8_t)*c < ' ' || *c == 0x7f)
            printf("\\\\x%02x", (uint8_t)*c);
        else if (*c == '\\' || *c == '"')
            fputs(*c == '"' ? "\\\"" : "\\\\\\\\", stdout);
        else
            putchar(*c);
    }
}

void report_metrics(const json_t *status) {
    for (const struct metric *metric = of_daemon; metric < of_daemon + COUNT_OF(of_daemon); metric++) {
        introduce(metric);
        printf("phonocache_%s %ju\n", metric->name, (uintmax_t)field_number(status, metric->field));
    }
    const json_t *datasets = json_object_get(status, "datasets");
    for (const struct metric *metric = of_datasets; metric < of_datasets + COUNT_OF(of_datasets); metric++) {
        introduce(metric);
        for (size_t i = 0; i < json_array_size(datasets); i++) {
            const json_t *dataset = json_array_get(datasets, i);
            printf("phonocache_%s{dataset=\"", metric->name);
            print_label(field_text(dataset, "name"));
            printf("\",fingerprint=\"%s\"} %.15g\n", field_text(dataset, "fingerprint"),
                   json_number_value(json_object_get(dataset, metric->field)));
        }
    }
}
