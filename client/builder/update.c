/* `build`: brings a dataset up to date in place. */
#include "consult.h"
#include "daemon_view.h"
#include "migration.h"
#include "spot_check.h"
#include "teamwork.h"
#include "text.h"
#include "turns.h"
#include "variant.h"

/* Records that this build's rows do not account for came from elsewhere, and `rebuild` must not lose them.
 * Until the build has ended, stale records count among those, as it may be interrupted at any time. */
static status_t account_for_records(struct build *build, json_t *own_manifests, const json_t *earlier) {
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    /* The plan has this very array. */
    json_t *manifests = json_object_get(build->recipe, "manifests");
    json_array_clear(manifests);
    json_array_extend(manifests, own_manifests);
    json_object_del(build->recipe, "partial");
    /* Before any shard has left a recipe, the other shards' records are to be expected. */
    bool accounted = records <= build_records(build) ||
                     (earlier ? recipe_keep_manifests(build->recipe, earlier) : build->shard.count > 0);
    if (!accounted)
        json_object_set_new(build->recipe, "partial", json_true());
    return ST_OK;
}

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

/* A row that has left the manifest, or another split's, would be trained on without a word. */
static status_t warn_of_others(const struct build *build) {
    if (build->request->expects_others || build->producer.type->brings_rows || build->shard.count ||
        build->check_only)
        return ST_OK;
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    /* A row that is bad here may keep its record in the remote. */
    size_t kept = pc_cache_remote(build->cache) ? build->plan.counts[ROW_REJECTED] : 0;
    size_t others = records - smaller(records, build_records(build) + kept);
    if (others)
        reporter_say(build->reporter,
                     "warning: dataset %s also has %zu record%s of no row here, which a loader gives too "
                     "unless it is told its keys; --prune drops such records",
                     QUOTE_TEXT(pc_dataset_name(build->dataset)), others, plural(others));
    return ST_OK;
}

static status_t update_records(struct build *build, bool prune, json_t *own_manifests,
                               const json_t *earlier) {
    TRY(account_for_records(build, own_manifests, earlier));
    struct failure computing;
    failure_save(&computing, turns_apply(build) ? turns_run(build) : build_compute(build));
    /* The rows that were found bad lose their records even if the producer has to be given up. */
    if (computing.code == ST_OK || computing.code == ST_IO)
        TRY(build_drop_old(build, prune && computing.code == ST_OK));
    TRY(failure_restore(&computing));
    TRY(variant_settle(build));
    TRY(build_confirm_stored(build));
    return account_for_records(build, own_manifests, earlier);
}

static status_t fill(struct build *build, const struct build_request *request, const json_t *entry) {
    build->leaves_note = request->host && json_object_get(json_object_get(entry, "build"), "recipe");
    TRY(spot_check_for_warnings(build));
    TRY(spot_check_on_request(build));
    json_t *own_manifests = json_copy(json_object_get(build->recipe, "manifests"));
    status_t status = update_records(build, request->prune, own_manifests, view_own_recipe(entry));
    json_decref(own_manifests);
    TRY(status);
    TRY(teamwork_make_variant(build));
    TRY(build_annotate(build, true));
    TRY(migration_note_state(build));
    bool is_whole = build->skip_bad || !build->plan.counts[ROW_REJECTED];
    TRY(teamwork_publish(build, is_whole));
    TRY(warn_of_others(build));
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
    status_t status = ST_MISS;
    for (unsigned moves = 0; status == ST_MISS; moves++) {
        build->may_move = moves < MAX_MOVES;
        build_forget_unchanged(build);
        TRY(variant_choose(build, NULL));
        TRY(consult_choose(build, NULL));
        TRY(teamwork_join(build));
        if ((status = build_skip_unchanged(build)) == ST_OK)
            status = variant_confirm(build);
    }
    build->may_move = false;
    return status;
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

/* `part` may be NULL. `parts`, if it is NULL, gets those that the producer has. */
static status_t build_part(pc_cache *cache, const struct build_request *request, struct shard shard,
                           json_t *part, json_t **parts) {
    json_t *recipe = NULL;
    json_t *entry = NULL;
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
        status = build_read(&build);
    if (status == ST_OK)
        status = find_unchanged(&build);
    if (status == ST_OK)
        status = view_entry(cache, build.dataset, &entry);
    if (status == ST_OK)
        status = fill(&build, request, entry);
    json_decref(entry);
    build_fini(&build);
    return status;
}

status_t builder_update(pc_cache *cache, const struct build_request *request) {
    struct shard shard = {0};
    TRY(read_shard(request, &shard));
    json_t *parts = NULL;
    status_t status = build_part(cache, request, shard, NULL, &parts);
    for (size_t i = 1; i < json_array_size(parts) && status == ST_OK && !request->options.part; i++)
        status = build_part(cache, request, shard, json_array_get(parts, i), &parts);
    json_decref(parts);
    return status;
}
