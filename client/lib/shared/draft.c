/* A rebuild's draft, and swapping it in: in the remote first, if there is one. */
#include "base_calls.h"
#include "builds.h"
#include "push.h"
#include "refresh.h"

static status_t begin(pc_dataset *dataset, const char *resume, pc_dataset **draft) {
    if (dataset->options.draft)
        return fail(ST_BUSY, "this handle is on a rebuild already");
    TRY(dataset_attach_to_store(dataset, EFFORT_PERSIST));
    TRY(sharing_renew(dataset));
    struct channel *channel = NULL;
    SCOPED_CALL call = {.request = {.op = OP_DRAFT, .resume = slice_of_text(resume)},
                        .keep_channel = &channel};
    TRY(dataset_call_to_store(dataset, &call));
    pc_dataset_options options = dataset->options;
    options.size = sizeof options;
    options.config = dataset->config;
    options.tag = NULL;
    options.draft = call_reply(&call)->generation;
    status_t status = pc_dataset_new(dataset->cache, dataset->name, &options, draft);
    if (status == ST_OK)
        (*draft)->rebuild_channel = channel;
    else
        channel_free(channel);
    return status;
}

pc_status pc_rebuild_begin(pc_dataset *dataset, const char *resume, pc_dataset **draft) {
    *draft = NULL;
    return dataset_blame(dataset, NO_SLICE, begin(dataset, resume, draft));
}

static status_t end(pc_dataset *draft, struct call *call) {
    if (!draft->rebuild_channel)
        return fail(ST_BAD_ARGUMENT, "only the handle that began a rebuild can end it, and only once");
    dataset_address(draft, &call->request);
    status_t status = cache_call_on(draft->cache, draft->rebuild_channel, call);
    /* The draft outlasts a restart of the daemon, though this connection does not. */
    if (status == ST_UNAVAILABLE)
        status = cache_call(draft->cache, call);
    answer_fini(&call->answer);
    channel_free(draft->rebuild_channel);
    draft->rebuild_channel = NULL;
    return status;
}

struct swap {
    pc_dataset *draft;
    const char *note;
};

static status_t swap_in(void *context, struct base base) {
    const struct swap *swap = context;
    return end(swap->draft, &(struct call){.request = {.op = OP_SWAP,
                                                       .note = slice_of_text(swap->note),
                                                       .new_base = base.version,
                                                       .new_seen = base.seen}});
}

/* Without `push` the new records keep the remote's evidence, but none of its builds. */
static status_t commit(pc_dataset *draft, const char *note, struct push *push) {
    struct swap swap = {draft, note};
    struct tracker *tracker;
    if (!draft->cache->remote_client || !draft->rebuild_channel)
        return swap_in(&swap, (struct base){0});
    TRY(tracker_of(draft, EFFORT_PERSIST, &tracker));
    TRY(push ? ST_OK : tracker_refresh(tracker, EFFORT_PERSIST, true));
    SCOPED_SNAPSHOT *snapshot = push ? NULL : tracker_snapshot(tracker);
    json_auto_t *evidence = snapshot ? json_copy(snapshot->commit.evidence) : NULL;
    json_object_del(evidence, BUILDS_KEY);
    struct push plain = {.evidence = evidence};
    push = push ? push : &plain;
    push->replaces = true;
    return push_from(tracker, draft, push, swap_in, &swap);
}

/* For records that were all replaced by hand. */
static status_t drop_builds(pc_dataset *dataset) {
    HELD_LOCK *lock = NULL;
    json_auto_t *heads = NULL;
    TRY(builds_heads(dataset, true, &heads));
    if (!json_object_size(heads))
        return ST_OK;
    json_decref(heads);
    heads = NULL;
    TRY(builds_begin(dataset, &lock, &heads));
    const char *tag;
    json_t *head;
    json_object_foreach (heads, tag, head)
        if (json_object_set_new(heads, tag, head_dropped(head)) != 0)
            return fail_memory();
    return builds_store(dataset, heads);
}

pc_status pc_rebuild_commit(pc_dataset *draft, const char *note) {
    TRY(dataset_blame(draft, NO_SLICE, commit(draft, note, NULL)));
    return drop_builds(draft);
}

status_t sharing_commit_rebuild(pc_dataset *draft, const char *note, struct push *push) {
    return dataset_blame(draft, NO_SLICE, commit(draft, note, push));
}

pc_status pc_rebuild_commit_if_empty(pc_dataset *draft) {
    return dataset_blame(draft, NO_SLICE,
                         end(draft, &(struct call){.request = {.op = OP_SWAP, .if_empty = true}}));
}

pc_status pc_rebuild_discard(pc_dataset *draft) {
    status_t status =
        end(draft, &(struct call){.request = {.op = OP_SWAP, .discard = true}, .effort = EFFORT_BRIEF});
    return status == ST_NO_DATASET ? ST_OK : dataset_blame(draft, NO_SLICE, status);
}
