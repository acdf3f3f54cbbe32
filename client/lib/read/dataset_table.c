#include "dataset_table.h"

static status_t ask_for_table(pc_dataset *dataset, enum effort effort, struct direct **direct) {
    struct call call = {.request = {.op = OP_OPEN, .direct = true}, .effort = effort};
    uint64_t epoch = dataset_epoch(dataset);
    status_t status = dataset_call(dataset, &call);
    *direct = status == ST_OK ? direct_new(&call.answer) : NULL;
    answer_fini(&call.answer);
    if (*direct) {
        (*direct)->place += epoch;
        (*direct)->references++;
        process_lock();
        struct direct *replaced = dataset->direct;
        dataset->direct = *direct;
        dataset->direct_has_copies = (*direct)->table->copies_size != 0;
        process_unlock();
        direct_release(replaced);
    }
    return status == ST_NO_DATASET ? ST_OK : status;
}

status_t dataset_table_acquire(pc_dataset *dataset, enum effort effort, struct direct **direct) {
    struct direct *dead = NULL;
    struct link *link;
    TRY(dataset->is_shared ? link_meet(dataset, effort, &link) : ST_OK);
    uint64_t place = dataset_place(dataset);
    process_lock();
    if (dataset->direct && (!hint_table_live(dataset->direct->table) || dataset->direct->place != place)) {
        dead = dataset->direct;
        dataset->direct = NULL;
    }
    *direct = dataset->direct;
    if (*direct)
        (*direct)->references++;
    process_unlock();
    if (*direct)
        return ST_OK;
    direct_release(dead);
    return atomic_exchange(&dataset->direct_worth_asking, false) || dead
               ? ask_for_table(dataset, effort, direct)
               : ST_OK;
}
