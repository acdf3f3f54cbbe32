#include "publishing.h"

#include "daemon_view.h"
#include "evidence_match.h"
#include "publisher.h"
#include "steps.h"
#include "variants.h"

status_t publishing_join(struct build *build) {
    if (!pc_cache_remote(build->cache))
        return ST_OK;
    TRY(sharing_renew(build->dataset));
    json_auto_t *found = NULL;
    TRY(sharing_begin_build(build->dataset));
    TRY(sharing_list(build->cache,
                     FORMAT("%s@%s", pc_dataset_name(build->dataset), pc_dataset_fingerprint(build->dataset)),
                     false, &found));
    json_decref(build->published);
    build->published = json_incref(json_array_get(found, 0));
    sets_learn(&build->sets, json_object_get(build->published, "evidence"));
    return build->dropped ? ST_OK : pc_key_list_new(&build->dropped);
}

static bool has_other_foundation(const struct build *build, const json_t *evidence) {
    return json_object_get(evidence, "foundation") &&
           evidence_field_differs(evidence, build->function.facts, "foundation");
}

status_t publishing_compare(struct build *build) {
    json_auto_t *evidence = NULL;
    if (!plan_count(&build->witnesses) || !build->checker || build->check_only)
        return ST_OK;
    TRY(sharing_look(build->dataset));
    TRY(evidence_read(build->dataset, &evidence));
    if (!has_other_foundation(build, evidence))
        return ST_OK;
    struct plan own = build->plan;
    build->plan = build->witnesses;
    build_forget_unchanged(build);
    sharing_pass_over_daemon(build->dataset, true);
    status_t status = build_skip_unchanged(build);
    sharing_pass_over_daemon(build->dataset, false);
    build->witnesses = build->plan;
    build->plan = own;
    return status;
}

status_t publishing_confirm(struct build *build) {
    build->may_move = true;
    status_t status = build->plan.counts[ROW_STORED] ? publishing_compare(build) : ST_OK;
    build->may_move = false;
    if (status != ST_MISS)
        return status;
    TRY(build_drop_stored(build));
    return fail(
        ST_BAD_VALUE,
        "another node has begun this variant meanwhile, and its libraries or device give other values, "
        "so this run's rows were dropped; give the nodes the same, or run this again for a variant of "
        "its own");
}

status_t publishing_make_variant(struct build *build) {
    if (!build->published || build->check_only || build->request->host || build->shard.count > 1)
        return ST_OK;
    const json_t *evidence = json_object_get(build->published, "evidence");
    json_auto_t *entries = NULL;
    TRY(variants_describe(build->cache, pc_dataset_name(build->dataset),
                          pc_dataset_fingerprint(build->dataset), true, &entries));
    json_auto_t *none = json_object();
    return json_array_size(entries)
               ? ST_OK
               : variant_set_evidence(build->dataset, json_is_object(evidence) ? evidence : none);
}

status_t publishing_publish(struct build *build, bool is_whole) {
    if (!pc_cache_remote(build->cache) || build->check_only)
        return ST_OK;
    SCOPED_KEY_LIST *keys = NULL;
    TRY(plan_list_keys(&build->plan, ROW_STORED, ROW_LACKING, &keys));
    SCOPED_PUBLISHER publisher;
    status_t status = publisher_init(&publisher, build->cache, build->dataset, NULL, build->reporter);
    publisher.push.keys = keys;
    publisher.push.removed = is_whole ? build->dropped : NULL;
    if (status == ST_OK)
        status = sharing_push(build->dataset, &publisher.push);
    uint64_t published = publisher.push.transfer.records;
    if (status == ST_OK && published && !build->request->host)
        reporter_say(build->reporter, "published %ju record%s to %s", (uintmax_t)published, plural(published),
                     pc_cache_remote(build->cache));
    /* One shard of several is built for nothing but the others' sake. */
    if (status == ST_DENIED && !build->shard.count) {
        if (build->plan.counts[ROW_STORED])
            reporter_say(build->reporter, "warning: the results stay on this node: %s", failure_cause());
        return ST_OK;
    }
    return status == ST_OK || status == ST_INTERRUPTED
               ? status
               : fail(status, "the results are stored on this node, but not published: %s", failure_text());
}

status_t publishing_swap(struct build *build, const char *note, const json_t *evidence) {
    json_t *published = json_deep_copy(evidence);
    publisher_drop_commands(published);
    SCOPED_PUBLISHER publisher;
    TRY(publisher_init(&publisher, build->cache, build->dataset, published, build->reporter));
    return sharing_commit_rebuild(build->dataset, note, &publisher.push);
}
