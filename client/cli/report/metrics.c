#include <stdio.h>

#include "files.h"
#include "json_fields.h"
#include "report.h"
#include "text.h"

struct metric {
    const char *name, *field, *help;
};

static const struct metric of_daemon[] = {
    {"uptime_seconds", "uptime_seconds", "Time since the daemon started"},
    {"connections", "connections", "Open connections"},
    {"unreadable_datasets", "unreadable", "Datasets that could not be read at all"},
    {"max_size_bytes", "max_size", "The limit on the sum of the data files, or 0"},
    {"min_free_bytes", "min_free", "Room on the disk that values which can be computed again leave free"},
    {"disk_free_bytes", "disk_free", "Free room on the disk that holds the data"},
    {"evicted_datasets_total", "evicted", "Datasets that were dropped to make room"},
    {"refused_writes_total", "refused_writes", "Writes that were refused for want of space"},
};

static const struct metric of_datasets[] = {
    {"records", "records", "Stored records"},
    {"file_bytes", "file_bytes", "Size of the data file"},
    {"stored_bytes", "bytes", "Size of the records as they are stored"},
    {"uncompressed_bytes", "uncompressed_bytes", "Size that the records would have without compression"},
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

/* The format has an escape for a line break, but none for other control characters. Those are spelled out, as
 * in \x1b, and since another name may be spelled just so, a second label then has the exact bytes. */
static void print_name_labels(const char *name) {
    SCOPED_BUFFER shown = {0};
    bool is_exact = true;
    fputs("dataset=\"", stdout);
    for (struct slice rest = slice_of_text(name); rest.size;) {
        uint32_t c = 0;
        struct slice character = slice_of(rest.data, larger(utf8_decode(rest, &c), 1));
        rest = slice_after(rest, character.size);
        shown.size = 0;
        text_append_printable(&shown, character);
        bool is_spelled = c != '\n' && !slice_equal(buffer_slice(&shown), character);
        printf("%s%s", is_spelled || c == '\\' || c == '"' ? "\\" : "", buffer_text(&shown));
        is_exact = is_exact && !is_spelled;
    }
    if (!is_exact) {
        fputs("\",dataset_hex=\"", stdout);
        for (const char *c = name; *c; c++)
            printf("%02x", (uint8_t)*c);
    }
    putchar('"');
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
            printf("phonocache_%s{", metric->name);
            print_name_labels(field_text(dataset, "name"));
            printf(",fingerprint=\"%s\"} %.15g\n", field_text(dataset, "fingerprint"),
                   json_number_value(json_object_get(dataset, metric->field)));
        }
    }
}
