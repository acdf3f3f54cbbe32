/* `verify --recompute`: a spot check of a dataset by its stored recipe. */
#include <stdlib.h>

#include "daemon_view.h"
#include "row_check.h"
#include "steps.h"

static status_t check_recipe(const json_t *entry, const struct recompute_request *request) {
    const char *name = field_text(entry, "name");
    if (!json_is_object(json_object_get(json_object_get(entry, "build"), "recipe")))
        return fail(ST_UNSUPPORTED,
                    "dataset %s was made by neither `phonocache build` nor a script's `cache.build`; run the "
                    "program that computes it with PHONOCACHE_CHECK=%zu instead",
                    QUOTE_TEXT(name), request->rows);
    if (!view_own_recipe(entry))
        return recipe_refuse(entry, request->reporter);
    if (recipe_reads_pipe(view_own_recipe(entry)))
        return fail(ST_UNSUPPORTED,
                    "dataset %s was built from a pipe; run that `build` with PHONOCACHE_CHECK=%zu instead",
                    QUOTE_TEXT(name), request->rows);
    return ST_OK;
}

/* The records are those of the variant that was asked for, whatever config the recipe gives by now. */
status_t build_recompute(struct build *build, const char *fingerprint,
                         const struct recompute_request *request, size_t *recomputed) {
    struct row_check check = {
        .wanted = request->rows, .differs = request->differs, .context = request->context};
    struct formatted address = text_format("%s@%s", pc_dataset_name(build->dataset), fingerprint);
    pc_dataset_free(build->dataset);
    build->dataset = NULL;
    TRY(view_dataset(build->cache, address.text, &build->dataset));
    TRY(build_read(build));
    TRY(build_skip_unchanged(build));
    TRY(row_check_run(build, &check));
    *recomputed = check.checked;
    size_t outdated = build->plan.counts[ROW_WANTED];
    if (outdated && check.checked)
        reporter_say(build->reporter,
                     "warning: %zu %s not compared, for lack of a current record; `phonocache build` "
                     "computes rows that are new or have changed",
                     outdated, outdated == 1 ? "row was" : "rows were");
    return check.checked ? ST_OK
                         : fail(ST_BAD_VALUE, "no row of the manifests has a current record, so there is "
                                              "nothing to compare; run `phonocache build`");
}

/* The script runs up to that build, which only compares, and ends it. See _building/host.py. */
static status_t ask_program(pc_cache *cache, const json_t *entry, const json_t *program,
                            const struct recompute_request *request, size_t *recomputed) {
    enum { MAX_WORDS = 256 };
    const char *argv[MAX_WORDS + 1] = {0};
    const json_t *words = json_object_get(program, "words");
    for (size_t i = 0; i < smaller(json_array_size(words), MAX_WORDS); i++)
        argv[i] = json_string_value(json_array_get(words, i));
    TRY(recipe_enter(program));
    TRY(view_point_children(cache));
    json_auto_t *question =
        json_pack("{s:O, s:O, s:O, s:s, s:I}", "name", json_object_get(entry, "name"), "fingerprint",
                  json_object_get(entry, "fingerprint"), "config", json_object_get(entry, "config"), "tag",
                  field_text(program, "tag"), "rows", (json_int_t)request->rows);
    if (!question || !argv[0] || setenv("PHONOCACHE_RECOMPUTE", "1", 1) != 0)
        return fail_memory();
    reporter_say(request->reporter, "running the script that has built %s again, up to that build",
                 QUOTE_TEXT(field_text(entry, "name")));
    json_auto_t *reply = NULL;
    if (worker_ask(argv, question, &reply) != ST_OK)
        return fail(ST_IO, "the script that has built %s did not get through that build: %s",
                    QUOTE_TEXT(field_text(entry, "name")), failure_text());
    const char *key;
    json_t *how;
    json_object_foreach (json_object_get(reply, "differing"), key, how)
        request->differs(request->context, slice_of_text(key),
                         json_is_string(how) ? json_string_value(how) : "");
    *recomputed = field_number(reply, "recomputed");
    return ST_OK;
}

status_t builder_recompute(pc_cache *cache, const json_t *entry, const struct recompute_request *request,
                           size_t *recomputed) {
    const json_t *program = json_object_get(json_object_get(entry, "build"), "program");
    if (program && json_is_true(json_object_get(entry, "own_build")))
        return ask_program(cache, entry, program, request, recomputed);
    TRY(check_recipe(entry, request));
    struct build_request quiet = {.reporter = request->reporter, .check_only = true};
    json_auto_t *recipe = NULL;
    SCOPED_BUILD build = {0};
    TRY(recipe_new(&quiet, view_own_recipe(entry), &recipe));
    TRY(recipe_enter(recipe));
    TRY(build_init(&build, cache, &quiet, field_text(entry, "name"), recipe));
    return build_recompute(&build, field_text(entry, "fingerprint"), request, recomputed);
}
