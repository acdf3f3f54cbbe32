/* `build`: brings a dataset up to date in place. */
#include "consult.h"
#include "daemon_view.h"
#include "dry_run.h"
#include "migration.h"
#include "rivals.h"
#include "spot_check.h"
#include "teamwork.h"
#include "text.h"
#include "turns.h"
#include "variant.h"

static status_t read_shard(const struct build_request *request, struct shard *shard) {
    if (!request->shard)
        return request->output
                   ? fail(ST_BAD_ARGUMENT, "--output goes with --shard; for a whole dataset use `export`")
                   : ST_OK;
    if (request->prune)
        return fail(ST_BAD_ARGUMENT, "--prune would drop the other shards' records");
    return shard_parse(request->shard, request->reporter, shard);
}

static status_t deliver_shard(struct build *build, const char *output) {
    struct path path;
    TRY(shard_path(&build->shard, pc_dataset_name(build->dataset), output ? output : ".", &path));
    TRY(build_write_pack(build, path.text));
    reporter_say(build->reporter, "wrote %s", path.text);
    return ST_OK;
}

static status_t update_records(struct build *build, bool prune) {
    struct failure computing;
    failure_save(&computing, build->request->dry_run ? dry_run(build)
                             : turns_apply(build)    ? turns_run(build)
                                                     : build_compute(build));
    /* The rows that were found bad lose their records even if the producer has to be given up. */
    if (computing.code == ST_OK || computing.code == ST_IO)
        TRY(build_drop_old(build, prune && computing.code == ST_OK));
    TRY(failure_restore(&computing));
    TRY(variant_settle(build));
    TRY(build_confirm_stored(build));
    TRY(teamwork_confirm(build));
    TRY(file_sources_store());
    return listing_end(build);
}

static status_t fill(struct build *build, const struct build_request *request, const json_t *entry) {
    build->leaves_note = request->host && json_object_get(json_object_get(entry, "build"), "recipe");
    TRY(request->dry_run ? ST_OK : spot_check_for_warnings(build));
    TRY(request->dry_run ? ST_OK : spot_check_on_request(build));
    TRY(update_records(build, request->prune));
    TRY(teamwork_make_variant(build));
    TRY(build_annotate(build, true));
    TRY(migration_note_state(build));
    bool is_whole = build->skip_bad || !build->plan.counts[ROW_REJECTED];
    TRY(teamwork_publish(build, is_whole));
    TRY(teamwork_confirm(build));
    build_summarize(build);
    TRY(build_verdict(build));
    bool wants_pack = build->shard.count && is_whole &&
                      (request->output || !(request->host || pc_cache_remote(build->cache)));
    return wants_pack && !build->check_only ? deliver_shard(build, request->output) : ST_OK;
}

/* A spot check may send the build on to another variant, and another check to a third. Where its refusal
 * cannot be stored, the same variant is chosen again and again. */
static status_t find_unchanged(struct build *build) {
    enum { MAX_MOVES = 8 };
    TRY(rivals_recall_corpus(build));
    status_t status = ST_MISS;
    for (unsigned moves = 0; status == ST_MISS; moves++) {
        build->may_move = moves < MAX_MOVES;
        build_forget_unchanged(build);
        TRY(variant_choose(build, NULL));
        TRY(consult_choose(build, NULL));
        TRY(teamwork_join(build));
        if ((status = teamwork_compare(build)) == ST_OK && (status = build_skip_unchanged(build)) == ST_OK)
            status = variant_confirm(build);
        if (status == ST_OK)
            status = rivals_check(build);
    }
    build->may_move = false;
    return status == ST_OK ? rivals_settle_lacking(build, true) : status;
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

static status_t update(struct build *build) {
    json_auto_t *entry = NULL;
    TRY(build_read(build));
    TRY(find_unchanged(build));
    TRY(view_entry(build->cache, build->dataset, &entry));
    return fill(build, build->request, entry);
}

/* `part` may be NULL. `parts`, if it is NULL, gets those that the producer has. */
static status_t build_part(pc_cache *cache, const struct build_request *request, struct shard shard,
                           json_t *part, json_t **parts) {
    json_t *recipe = NULL;
    struct build build = {0};
    status_t status = recipe_new(request, NULL, &recipe);
    if (status == ST_OK && part)
        json_object_set(json_object_get(recipe, "options"), "part", part);
    if (status == ST_OK)
        status = build_init(&build, cache, request, request->name, recipe);
    if (status == ST_OK && !*parts)
        *parts = json_incref(json_object_get(build.producer.hello, "parts"));
    build.shard = shard;
    if (status == ST_OK)
        status = check_output(request, *parts);
    if (status == ST_OK)
        status = is_in_question(&build) ? answer_question(&build) : update(&build);
    build_fini(&build);
    return status;
}

status_t builder_update(pc_cache *cache, const struct build_request *request) {
    job_forget_choices();
    struct shard shard = {0};
    TRY(read_shard(request, &shard));
    json_t *parts = NULL;
    status_t status = build_part(cache, request, shard, NULL, &parts);
    for (size_t i = 1; i < json_array_size(parts) && status == ST_OK && !request->options.part; i++)
        status = build_part(cache, request, shard, json_array_get(parts, i), &parts);
    json_decref(parts);
    return status;
}
