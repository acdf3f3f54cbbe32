#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "daemon_view.h"
#include "identity.h"
#include "report.h"
#include "terminal/console.h"
#include "terminal/table.h"

void report_remote(const json_t *remote) {
    const json_t *datasets = json_object_get(remote, "datasets");
    printf("\nThe remote %s%s\n", field_text(remote, "url"),
           json_array_size(datasets) ? "\n" : " shows no datasets.");
    struct table table = {.alignment = "lrrrl", .headings = "DATASET,RECORDS,SIZE,FETCHED HERE,CREATED"};
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const json_t *dataset = json_array_get(datasets, i);
        table_add(&table, "%s@%.*s", field_text(dataset, "name"), SHORT_FINGERPRINT_LENGTH,
                  field_text(dataset, "fingerprint"));
        table_add(&table, "%s",
                  json_object_get(dataset, "damage") ? "damaged"
                                                     : FORMAT("%" PRIu64, field_number(dataset, "records")));
        table_add(&table, "%s", SIZE_TEXT(field_number(dataset, "bytes")));
        table_add(&table, "%s", SIZE_TEXT(field_number(dataset, "fetched_bytes")));
        double age = (double)time(NULL) - (double)field_number(dataset, "created");
        table_add(&table, "%s%s",
                  !field_number(dataset, "created") ? "-"
                  : age < 10                        ? "now"
                                                    : DURATION_TEXT(age),
                  field_number(dataset, "created") && age >= 10 ? " ago" : "");
    }
    table_finish(&table);
    for (size_t i = 0; i < json_array_size(datasets); i++)
        report_builds(json_array_get(datasets, i), false);
}

void report_transfer(const pc_dataset *dataset, const char *verb, const struct transfer *transfer,
                     bool as_json) {
    const char *name = dataset ? pc_dataset_name(dataset) : NULL;
    const char *fingerprint = dataset ? pc_dataset_fingerprint(dataset) : NULL;
    if (as_json) {
        console_print_json(json_pack("{s:s*, s:s*, s:I, s:I, s:I}", "name", name, "fingerprint", fingerprint,
                                     "records", (json_int_t)transfer->records, "bytes",
                                     (json_int_t)transfer->bytes, "unchanged", (json_int_t)transfer->kept));
        return;
    }
    console_print_line(
        FORMAT("%s%s %" PRIu64 " record%s (%s)%s",
               dataset ? FORMAT("%s@%.*s: ", name, SHORT_FINGERPRINT_LENGTH, fingerprint) : "", verb,
               transfer->records, plural(transfer->records), SIZE_TEXT(transfer->bytes),
               transfer->kept ? FORMAT("; %" PRIu64 " needed no transfer", transfer->kept) : ""));
}
