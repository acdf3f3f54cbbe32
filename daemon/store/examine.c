/* The first look at an environment, when the daemon starts. */
#include "environment_private.h"
#include "log.h"
#include "read_txn.h"
#include "record.h"

static status_t take_totals(struct read_txn *txn, void *totals) {
    *(struct totals *)totals = txn->totals;
    ((struct totals *)totals)->saved_bytes = environment_saved_bytes(txn->transaction);
    return ST_OK;
}

status_t environment_examine(struct environment *environment, struct totals *totals) {
    struct stamp known = {0};
    environment_read_stamp(environment, &known);
    *totals = (struct totals){.records = known.records, .compact_bytes = known.compact_bytes};
    status_t status = read_txn_run(environment, take_totals, totals);
    /* It takes its room under max-size all the same. */
    if (status == ST_NO_MEMORY) {
        totals->file_bytes = known.file_size;
        totals->bytes = totals->compact_bytes = known.compact_bytes ? known.compact_bytes : known.file_size;
    }
    TRY(status);
    /* The format file was lost, or the records were copied here from another directory. */
    if (totals->saved_bytes && data_directory_admit(environment->home, FORMAT_CODED) != ST_OK)
        log_line(LOG_WARNING, "%s", failure_text());
    totals->compact_bytes = environment->last.compact_bytes;
    return environment->damaged ? fail(ST_CORRUPT, "its data file differs from its last commit, or was being "
                                                   "written when the daemon crashed")
                                : ST_OK;
}
