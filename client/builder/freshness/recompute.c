/* `verify --recompute`: a spot check of a dataset by its stored recipe. */
#include "daemon_view.h"
#include "spot_check.h"

static status_t check_recipe(const json_t *entry, const struct recompute_request *request) {
    const char *name = field_text(entry, "name");
    if (!json_is_object(json_object_get(json_object_get(entry, "build"), "recipe")))
        return fail(
            ST_UNSUPPORTED,
            "dataset %s was not made by `phonocache build`, so it has no recipe; run the program that "
            "computes it with PHONOCACHE_CHECK=%zu instead",
            QUOTE_TEXT(name), request->rows);
    if (!view_own_recipe(entry))
        return build_refuse_recipe(entry, request->reporter);
    const json_t *manifests = json_object_get(view_own_recipe(entry), "manifests");
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const char *path = json_string_value(json_array_get(manifests, i));
        if (!path || recipe_is_pipe(path))
            return fail(
                ST_UNSUPPORTED,
                "dataset %s was built from a pipe; run that `build` with PHONOCACHE_CHECK=%zu instead",
                QUOTE_TEXT(name), request->rows);
    }
    return ST_OK;
}

/* The records are those of the variant that was asked for, whatever config the recipe gives by now. */
static status_t compare(struct build *build, const json_t *entry, struct spot_check *check) {
    pc_dataset_free(build->dataset);
    build->dataset = NULL;
    TRY(view_dataset(build->cache, view_address(entry).text, &build->dataset));
    TRY(build_read(build));
    TRY(build_skip_unchanged(build));
    TRY(spot_check_run(build, check));
    size_t outdated = build->plan.counts[ROW_WANTED];
    if (outdated && check->checked)
        reporter_say(build->reporter,
                     "warning: %zu %s not compared, for lack of a current record; `phonocache build` "
                     "computes rows that are new or have changed",
                     outdated, outdated == 1 ? "row was" : "rows were");
    return check->checked ? ST_OK
                          : fail(ST_BAD_VALUE, "no row of the manifests has a current record, so there is "
                                               "nothing to compare; run `phonocache build`");
}

status_t builder_recompute(pc_cache *cache, const json_t *entry, const struct recompute_request *request,
                           size_t *recomputed) {
    TRY(check_recipe(entry, request));
    struct build_request quiet = {.reporter = request->reporter, .check_only = true};
    struct spot_check check = {
        .wanted = request->rows, .differs = request->differs, .context = request->context};
    struct build build = {0};
    json_t *recipe = NULL;
    status_t status = recipe_new(&quiet, view_own_recipe(entry), &recipe);
    /* Records of no manifest are merely not among those that are checked. */
    json_object_del(recipe, "partial");
    if (status == ST_OK)
        status = build_enter_recipe(recipe, false);
    if (status == ST_OK)
        status = build_init(&build, cache, &quiet, field_text(entry, "name"), json_incref(recipe));
    if (status == ST_OK)
        status = compare(&build, entry, &check);
    build_fini(&build);
    json_decref(recipe);
    *recomputed = check.checked;
    return status;
}
