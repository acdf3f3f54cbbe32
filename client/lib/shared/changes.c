/* The calls that change a variant in the remote. */
#include "catch_up.h"
#include "commit_log.h"
#include "decode.h"
#include "fetch.h"
#include "push.h"
#include "upgrade.h"

enum { KEYS_AT_ONCE = 512 };

/* To push a whole dataset is how a remote that was deleted is filled again. */
static status_t meet(pc_dataset *dataset, const struct push *push, struct link **link) {
    TRY(dataset_attach(dataset, EFFORT_PERSIST));
    TRY(link_of(dataset, EFFORT_PERSIST, link));
    (*link)->cache->hub->has_told_absence = true;
    struct remote remote = link_remote(*link, EFFORT_PERSIST);
    uint64_t newest = 1;
    TRY(push->keys || push->only_results ? ST_OK
                                         : remote_blame(&remote.store, log_newest_number(&remote, &newest)));
    if (!newest)
        log_forget(remote.folder);
    return newest && push->replaces ? ST_OK : link_refresh(*link, EFFORT_PERSIST, !newest);
}

status_t sharing_check_owner(const json_t *entry) {
    return !entry || json_is_true(json_object_get(entry, "may_change"))
               ? ST_OK
               : fail(ST_DENIED,
                      "on this node it belongs to uid %ju, so nothing was changed; ask that user or root",
                      (uintmax_t)field_number(entry, "owner"));
}

/* Ends a conflict. Publishing the last put lets the link drop the rest, unless they are of another log. */
static status_t push_puts(struct link *link, const json_t *entry, pc_dataset *local, struct push *push) {
    pc_key_list *keys;
    TRY(pc_key_list_new(&keys));
    struct push puts = {push->transfer, keys, .corrects = true};
    status_t status = catch_up_list_puts(link, local, entry, keys);
    if (status == ST_OK)
        status = push_from(link, local, &puts, NULL, NULL);
    push->transfer = puts.transfer;
    pc_key_list_free(keys);
    TRY(status);
    struct edition *edition = link_edition(link);
    status = catch_up_rebase(local, base_of_commit(&edition->commit), (struct message){.discard = true});
    edition_release(edition);
    return status == ST_OK || status == ST_BUSY ? link_refresh(link, EFFORT_PERSIST, true) : status;
}

static status_t push_own(pc_dataset *dataset, struct push *push, push_swap *swap) {
    struct link *link;
    pc_dataset *local;
    json_auto_t *entry = NULL;
    TRY(meet(dataset, push, &link));
    bool ends_conflict =
        link->has_conflict && !link->is_final && push->corrects && !push->keys && !push->replaces;
    TRY(push->replaces || ends_conflict ? upgrade_entry(link, &entry) : ST_OK);
    TRY(ends_conflict && json_is_true(json_object_get(entry, "may_store")) ? ST_OK
                                                                           : sharing_check_owner(entry));
    struct base own = base_of_entry(entry);
    TRY(link_local_handle(link, push->replaces || ends_conflict ? &own : NULL, &local));
    status_t status =
        ends_conflict ? push_puts(link, entry, local, push) : push_from(link, local, push, swap, local);
    pc_dataset_free(local);
    return status;
}

/* Another process that finds the new version first drops the daemon's records, which the remote now has. */
static status_t rebase_local(void *context, struct base base) {
    pc_dataset *local = context;
    status_t status = catch_up_rebase(local, base, (struct message){0});
    local->fixed_base = base;
    return status == ST_BUSY ? ST_OK : status;
}

status_t sharing_push(pc_dataset *dataset, struct push *push) {
    return dataset_blame(dataset, NO_SLICE, push_own(dataset, push, rebase_local));
}

static status_t flush_local(void *local, struct base base) {
    (void)base;
    return pc_dataset_flush(local);
}

status_t sharing_flush(pc_dataset *dataset) {
    pc_key_list *none;
    TRY(pc_key_list_new(&none));
    status_t status = push_own(dataset, &(struct push){.keys = none, .replaces = true}, flush_local);
    pc_key_list_free(none);
    return status == ST_OK ? pc_dataset_flush(dataset) : dataset_blame(dataset, NO_SLICE, status);
}

/* `checksums` gets one for each key, or 0 if the daemon has no record of it. */
static status_t note_checksums(pc_dataset *dataset, const pc_bytes *keys, size_t count,
                               struct buffer *checksums) {
    pc_query queries[KEYS_AT_ONCE];
    pc_record *heads[KEYS_AT_ONCE];
    uint8_t outcomes[KEYS_AT_ONCE];
    struct link *link;
    pc_dataset *local;
    for (size_t i = 0; i < count; i++)
        queries[i] = (pc_query){.key = keys[i]};
    TRY(link_meet(dataset, EFFORT_PERSIST, &link));
    TRY(link_local_handle(link, NULL, &local));
    status_t status = fetch_run(&(struct fetch){local, queries, count, PART_HEAD, .stay_as_stored = true,
                                                .records = heads, .outcomes = outcomes});
    pc_dataset_free(local);
    for (size_t i = 0; i < count && status == ST_OK; i++) {
        buffer_append(checksums, &(uint64_t){heads[i] ? heads[i]->layout.checksum : 0}, sizeof(uint64_t));
        pc_record_free(heads[i]);
    }
    return status == ST_OK ? buffer_status(checksums) : status;
}

static status_t delete_here(pc_dataset *dataset, const pc_key_list *keys, struct buffer *checksums) {
    for (size_t done = 0, total = pc_key_list_count(keys); done < total; done += KEYS_AT_ONCE) {
        pc_bytes some[KEYS_AT_ONCE];
        size_t count = smaller(total - done, KEYS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            some[i] = pc_key_list_at(keys, done + i);
        TRY(dataset->is_shared && !dataset->options.draft ? note_checksums(dataset, some, count, checksums)
                                                          : ST_OK);
        TRY(pc_delete(dataset, some, count, NULL));
    }
    return ST_OK;
}

/* The daemon's go first. A push that has read them by then holds the lock for which this one waits. */
status_t sharing_retract(pc_dataset *dataset, const pc_key_list *keys, bool only_own) {
    struct buffer checksums = {0};
    pc_key_list *none;
    TRY(pc_key_list_new(&none));
    bool was_expected = dataset->removes_everywhere;
    dataset->removes_everywhere = true;
    status_t status = delete_here(dataset, keys, &checksums);
    dataset->removes_everywhere = was_expected;
    if (status == ST_OK && checksums.size)
        status = sharing_push(
            dataset, &(struct push){.keys = none,
                                    .removed = keys,
                                    .removed_checksums = only_own ? (const uint64_t *)checksums.data : NULL});
    pc_key_list_free(none);
    buffer_fini(&checksums);
    return status;
}
