/* `build`: brings a dataset up to date in place. */
#include "daemon_view.h"
#include "key_conflicts.h"
#include "listing.h"
#include "old_variants.h"
#include "program_variant.h"
#include "publishing.h"
#include "python_worker.h"
#include "row_check.h"
#include "steps.h"
#include "text.h"

static status_t read_shard(const struct build_request *request, struct shard *shard) {
    if (!request->shard)
        return request->output
                   ? fail(ST_BAD_ARGUMENT, "--output goes with --shard; for a whole dataset use `export`")
                   : ST_OK;
    if (request->prune)
        return fail(ST_BAD_ARGUMENT, "--prune would drop the other shards' records");
    return placement_parse_shard(request->shard, request->reporter, shard);
}

static status_t update_records(struct build *build, bool prune) {
    struct failure computing;
    failure_save(&computing, build_run_rounds(build));
    /* The rows that were found bad lose their records even if the producer has to be given up. */
    if (computing.code == ST_OK || computing.code == ST_IO)
        TRY(build_drop_old(build, prune && computing.code == ST_OK));
    TRY(failure_restore(&computing));
    TRY(variant_settle(build));
    TRY(build_confirm_stored(build));
    TRY(publishing_confirm(build));
    TRY(file_sources_store());
    return listing_end(build);
}

/* ST_MISS asks for another choice. */
static status_t try_variant(struct build *build) {
    TRY(publishing_compare(build));
    TRY(build_skip_unchanged(build));
    TRY(variant_confirm(build));
    return conflicts_check(build);
}

/* A spot check may send the build on to another variant, and another check to a third. Where its refusal
 * cannot be stored, the same variant is chosen again and again. */
static status_t find_unchanged(struct build *build) {
    enum { MAX_MOVES = 8 };
    TRY(conflicts_recall_corpus(build));
    status_t status = ST_MISS;
    for (unsigned moves = 0; status == ST_MISS; moves++) {
        build->may_move = moves < MAX_MOVES;
        build_forget_unchanged(build);
        TRY(variant_choose(build, NULL));
        TRY(python_choose_variant(build, NULL));
        TRY(publishing_join(build));
        status = try_variant(build);
    }
    build->may_move = false;
    TRY(status);
    return build_settle_lacking(build, true);
}

static status_t update(struct build *build) {
    const struct build_request *request = build->request;
    json_auto_t *entry = NULL;
    TRY(build_read(build));
    TRY(find_unchanged(build));
    TRY(view_entry(build->cache, build->dataset, &entry));
    build->leaves_note = request->host && json_object_get(json_object_get(entry, "build"), "recipe");
    if (!request->dry_run) {
        TRY(row_check_for_warnings(build));
        TRY(row_check_on_request(build));
    }
    TRY(update_records(build, request->prune));
    TRY(publishing_make_variant(build));
    TRY(build_annotate(build, true));
    TRY(old_variants_note_state(build));
    bool is_whole = build->skip_bad || !build->plan.counts[ROW_REJECTED];
    TRY(publishing_publish(build, is_whole));
    TRY(publishing_confirm(build));
    build_summarize(build);
    TRY(build_verdict(build));
    bool wants_pack = build->shard.count && is_whole &&
                      (request->output || !(request->host || pc_cache_remote(build->cache)));
    return wants_pack && !build->check_only ? build_write_pack(build, request->output ? request->output : ".")
                                            : ST_OK;
}

static status_t check_output(const struct build_request *request, const json_t *parts) {
    const char *output = request->output;
    if (output && path_has_suffix(output, ".pack") && json_array_size(parts) > 1 && !request->options.part)
        return fail(ST_BAD_ARGUMENT,
                    "each of the config's %zu parts needs a pack of its own; give --output a folder, or "
                    "choose a --part",
                    json_array_size(parts));
    return ST_OK;
}

static bool is_in_question(const struct build *build) {
    const json_t *asked = build->request->recompute ? build->request->recompute->asked : NULL;
    json_auto_t *own = asked ? json_loads(pc_dataset_config(build->dataset), JSON_ALLOW_NUL, NULL) : NULL;
    return own && strcmp(field_text(asked, "name"), pc_dataset_name(build->dataset)) == 0 &&
           strcmp(field_text(asked, "tag"), build->listing.tag) == 0 &&
           builds_have_same_settings(own, json_object_get(asked, "config"));
}

static status_t answer_question(struct build *build) {
    const struct recompute_request *request = build->request->recompute;
    TRY(build_recompute(build, field_text(request->asked, "fingerprint"), request, &build->computed));
    request->answer(request->context, build->computed);
    return ST_OK;
}

/* `part` may be NULL. `parts`, if it is NULL, gets those that the producer has. */
static status_t build_part(pc_cache *cache, const struct build_request *request, struct shard shard,
                           json_t *part, json_t **parts) {
    json_auto_t *recipe = NULL;
    SCOPED_BUILD build = {0};
    TRY(recipe_new(request, NULL, &recipe));
    if (part)
        json_object_set(json_object_get(recipe, "options"), "part", part);
    TRY(build_init(&build, cache, request, request->name, recipe));
    TRY(listing_init(&build));
    if (!*parts)
        *parts = json_incref(json_object_get(build.producer.hello, "parts"));
    build.shard = shard;
    TRY(check_output(request, *parts));
    return is_in_question(&build) ? answer_question(&build) : update(&build);
}

status_t builder_update(pc_cache *cache, const struct build_request *request) {
    job_forget_choices();
    struct shard shard = {0};
    TRY(read_shard(request, &shard));
    json_auto_t *parts = NULL;
    TRY(build_part(cache, request, shard, NULL, &parts));
    for (size_t i = 1; i < json_array_size(parts) && !request->options.part; i++)
        TRY(build_part(cache, request, shard, json_array_get(parts, i), &parts));
    return ST_OK;
}
