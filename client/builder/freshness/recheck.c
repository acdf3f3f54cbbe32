#include "recheck.h"

#include "daemon_view.h"
#include "variant.h"

enum { MAX_PLANS = 64 };

static json_t *revision(const struct build *build) {
    return json_object_get(build->producer.hello, "revision");
}

static struct digest_text digest_plan(const struct plan *plan) {
    uint8_t digest[DIGEST_SIZE] = {0};
    for (size_t i = 0; i < plan_count(plan); i++) {
        uint8_t joined[3][DIGEST_SIZE];
        memcpy(joined[0], digest, DIGEST_SIZE);
        memcpy(joined[1], plan_row(plan, i)->key_digest, DIGEST_SIZE);
        memcpy(joined[2], plan_row(plan, i)->source.digest, DIGEST_SIZE);
        checksum_128(slice_of(joined, sizeof joined), 0, digest);
    }
    return checksum_text(digest);
}

/* NULL unless it still holds. A pack may have brought older records since. */
static const json_t *earlier_note(const struct build *build, const json_t *entry) {
    const json_t *note = json_object_get(json_object_get(entry, "build"), "rechecked");
    const json_t *then = json_object_get(note, "state");
    json_t *now = variant_state(entry);
    bool holds = json_equal(json_object_get(note, "revision"), revision(build)) &&
                 (then ? json_equal(then, now) : !json_is_true(json_object_get(entry, "precious")));
    json_decref(now);
    return holds ? note : NULL;
}

static void take_row(void *context, const struct task_result *result, struct slice key, bool differs) {
    struct build *build = context;
    if (differs)
        plan_mark(&build->plan, result->task, ROW_WANTED);
    else
        remarks_add(&build->remarks, result->reply, key);
    build->recheck.corrected += differs && result->value;
}

status_t recheck_unchanged(struct build *build, const json_t *entry) {
    struct recheck *recheck = &build->recheck;
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    const json_t *note = earlier_note(build, entry);
    const json_t *published = build->published;
    bool covers_own =
        json_is_true(json_object_get(note, "all")) || (published && !field_number(entry, "records"));
    recheck->covers_published =
        !published ||
        json_equal(json_object_get(json_object_get(published, "evidence"), "revision"), revision(build));
    recheck->covers_all = !revision(build) || records == 0 || (covers_own && recheck->covers_published);
    recheck->plans =
        json_object_get(note, "plans") ? json_copy(json_object_get(note, "plans")) : json_object();
    bool is_vouched = recheck->covers_all || json_object_get(recheck->plans, digest_plan(&build->plan).text);
    if (is_vouched && !build->options.strict)
        return ST_OK;
    return spot_check_run(build,
                          &(struct spot_check){.wanted = SIZE_MAX, .each = take_row, .context = build});
}

status_t recheck_conclude(struct build *build) {
    struct recheck *recheck = &build->recheck;
    if (recheck->corrected)
        reporter_say(build->reporter, "%s %zu row%s to which an earlier release gave other IDs",
                     build->check_only ? "would correct" : "corrected", recheck->corrected,
                     plural(recheck->corrected));
    if (recheck->covers_all || build->check_only)
        return ST_OK;
    uint64_t records;
    TRY(pc_dataset_count(build->dataset, &records));
    recheck->covers_all = records <= build_records(build) && recheck->covers_published;
    struct digest_text plan = digest_plan(&build->plan);
    if (recheck->covers_all || json_object_get(recheck->plans, plan.text))
        return ST_OK;
    if (records > build_records(build))
        reporter_say(
            build->reporter,
            "warning: this build did not look at %ju other record%s; if their manifests have not been "
            "built with this release, do that too",
            (uintmax_t)(records - build_records(build)), plural(records - build_records(build)));
    if (json_object_size(recheck->plans) == MAX_PLANS)
        json_object_clear(recheck->plans);
    json_object_set_new(recheck->plans, plan.text, json_true());
    return ST_OK;
}

void recheck_add_to_note(const struct build *build, bool finished, json_t *note) {
    const struct recheck *recheck = &build->recheck;
    json_t *entry = NULL;
    if (!revision(build) || (finished && view_entry(build->cache, build->dataset, &entry) != ST_OK))
        return;
    json_object_set_new(note, "rechecked",
                        json_pack("{s:O, s:o*, s:b, s:O*}", "revision", revision(build), "state",
                                  finished ? variant_state(entry) : NULL, "all", recheck->covers_all, "plans",
                                  recheck->covers_all ? NULL : recheck->plans));
    json_decref(entry);
}

void recheck_fini(struct recheck *recheck) {
    json_decref(recheck->plans);
}
