#include "committer.h"

static void *run_commit(void *argument) {
    struct commit *commit = argument;
    failure_save(&commit->result, pc_batch_commit(commit->batch));
    return NULL;
}

static status_t await_commit(struct commit *commit) {
    if (commit->running)
        pthread_join(commit->thread, NULL);
    commit->running = false;
    return failure_restore(&commit->result);
}

static status_t send_batch(struct committer *committer) {
    struct commit *commit = &committer->commits[committer->filling];
    if (committer->discards) {
        pc_batch_free(commit->batch);
        commit->batch = NULL;
    } else if (commit->batch &&
               !(commit->running = pthread_create(&commit->thread, NULL, run_commit, commit) == 0)) {
        run_commit(commit);
    }
    committer->filling = (committer->filling + 1) % COUNT_OF(committer->commits);
    return await_commit(&committer->commits[committer->filling]);
}

status_t committer_add(struct committer *committer, struct slice entry, bool *refused) {
    struct commit *commit = &committer->commits[committer->filling];
    *refused = false;
    if (!commit->batch)
        TRY(pc_batch_new(committer->dataset, &commit->batch));
    status_t status = pc_batch_add_entry(commit->batch, (pc_bytes){entry.data, entry.size});
    *refused = status == ST_BAD_VALUE;
    TRY(status);
    return pc_batch_full(commit->batch) ? send_batch(committer) : ST_OK;
}

status_t committer_finish(struct committer *committer) {
    TRY(send_batch(committer));
    for (size_t i = 0; i < COUNT_OF(committer->commits); i++)
        TRY(await_commit(&committer->commits[i]));
    return ST_OK;
}

void committer_fini(struct committer *committer) {
    for (struct commit *commit = committer->commits;
         commit < committer->commits + COUNT_OF(committer->commits); commit++) {
        if (commit->running)
            pthread_join(commit->thread, NULL);
        pc_batch_free(commit->batch);
    }
}
