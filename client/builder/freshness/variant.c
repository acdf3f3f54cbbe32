#include "variant.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon_view.h"
#include "identity.h"
#include "teamwork.h"
#include "variants.h"

enum { SPOT_ROWS = 8, MAX_NAMED_CHANGES = 6 };

struct choice {
    struct build *build;
    json_t *config;   /* the producer's, without "uses" */
    json_t *siblings; /* the entries of this name and producer, the most recently used first */
    json_t *touched;  /* the labels that a run of the producer has written; NULL before any */
};

static json_t *note_field(const json_t *entry, const char *name) {
    return json_object_get(json_object_get(entry, "build"), name);
}

static json_t *config_uses(const json_t *entry) {
    return json_object_get(json_object_get(entry, "config"), "uses");
}

/* NULL if nothing tells what its records were computed with. */
static json_t *known_uses(const json_t *entry) {
    json_t *noted = note_field(entry, "uses");
    json_t *packed = json_object_get(json_object_get(entry, "evidence"), "uses");
    return noted ? noted : packed ? packed : config_uses(entry);
}

/* ---- Siblings ---- */

static void append_portable_command(struct buffer *out, const json_t *recipe) {
    struct path folder = path_format("%s/", field_text(recipe, "directory"));
    const char *rest = field_text(json_object_get(recipe, "options"), "exec");
    for (const char *at; strlen(folder.text) > 2 && (at = strstr(rest, folder.text));
         rest = at + strlen(folder.text))
        buffer_printf(out, "%.*s$PWD/", (int)(at - rest), rest);
    buffer_append_text(out, rest);
}

/* Whether the two commands differ only in spelling out where the project is. */
static bool has_moved(const struct build *build, const json_t *entry) {
    struct buffer then = {0};
    struct buffer now = {0};
    append_portable_command(&then, note_field(entry, "recipe"));
    append_portable_command(&now, build->recipe);
    bool same = now.size && json_object_size(known_uses(entry)) &&
                slice_equal(buffer_slice(&then), buffer_slice(&now));
    buffer_fini(&then);
    buffer_fini(&now);
    return same;
}

static bool is_sibling(const struct choice *choice, const json_t *entry) {
    if (strcmp(field_text(entry, "name"), pc_dataset_name(choice->build->dataset)) != 0)
        return false;
    json_t *config = json_copy(json_object_get(entry, "config"));
    json_object_del(config, "uses");
    json_object_del(config, "number");
    if (has_moved(choice->build, entry))
        json_object_set(config, "command", json_object_get(choice->config, "command"));
    bool same = json_equal(config, choice->config);
    json_decref(config);
    return same;
}

static status_t find_siblings(struct choice *choice) {
    char *text = producer_config(&choice->build->producer);
    choice->config = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    free(text);
    choice->siblings = json_array();
    if (!choice->config || !choice->siblings)
        return fail_memory();
    json_auto_t *datasets = NULL;
    TRY(variants_describe(choice->build->cache, pc_dataset_name(choice->build->dataset), NULL, true,
                          &datasets));
    status_t added = teamwork_add_variants(choice->build, datasets);
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        json_t *entry = json_array_get(datasets, i);
        size_t place = 0;
        while (field_number(json_array_get(choice->siblings, place), "last_used_micros") >
               field_number(entry, "last_used_micros"))
            place++;
        if (is_sibling(choice, entry))
            json_array_insert(choice->siblings, place, entry);
    }
    return added;
}

static status_t open_entry(struct build *build, const json_t *entry) {
    return build_reopen(build, json_dumps(json_object_get(entry, "config"), JSON_COMPACT));
}

/* ---- Files that the command writes ---- */

/* Adds the files that the entry's command wrote. One that someone else has filled since may be a model that
 * the command once fetched, so it stays out unless a run writes it again. */
static status_t inherit_writes(struct choice *choice, const json_t *entry, bool may_run, json_t *written) {
    json_t *writes = note_field(entry, "writes");
    for (void *at = json_object_iter(writes); at; at = json_object_iter_next(writes, at)) {
        const char *label = json_object_iter_key(at);
        const json_t *now = json_object_get(choice->build->uses.named, label);
        bool is_as_left = uses_is_empty(now) || json_equal(now, json_object_iter_value(at));
        if (!is_as_left && may_run && !choice->touched && !json_object_get(written, label))
            TRY(variant_watch(choice->build, NULL, &choice->touched));
        if (is_as_left || json_object_get(choice->touched, label))
            json_object_set(written, label, json_object_iter_value(at));
    }
    return ST_OK;
}

/* The labels in which the entry differs from the files as they are, for the caller to release. */
static json_t *changes_since(const struct build *build, const json_t *entry, json_t *written) {
    json_t *labels = json_object();
    json_t *counted = uses_counted(&build->uses, written);
    uses_add_differing(labels, counted, known_uses(entry));
    json_decref(counted);
    for (void *at = json_object_iter(written); at; at = json_object_iter_next(written, at)) {
        json_object_del(labels, json_object_iter_key(at));
    }
    return labels;
}

static status_t find_match(struct choice *choice, bool may_run, const json_t **match) {
    for (size_t i = 0; i < json_array_size(choice->siblings) && !*match; i++) {
        const json_t *entry = json_array_get(choice->siblings, i);
        json_t *written = json_object();
        status_t status = inherit_writes(choice, entry, may_run, written);
        json_t *changes = changes_since(choice->build, entry, written);
        if (changes && known_uses(entry) && json_object_size(changes) == 0) {
            *match = entry;
            json_object_update(choice->build->uses.written, written);
        }
        json_decref(changes);
        json_decref(written);
        TRY(status);
    }
    return ST_OK;
}

/* ---- Adoption ---- */

static status_t check_plan(struct choice *choice, struct spot_check *check) {
    status_t status = build_skip_unchanged(choice->build);
    if (status == ST_OK && choice->build->plan.counts[ROW_UNCHANGED])
        status = variant_watch(choice->build, check, &choice->touched);
    build_forget_unchanged(choice->build);
    return status;
}

/* For a build that shares no row with the variant, as of val.csv after train.csv. */
static status_t check_earlier_rows(struct choice *choice, const json_t *recipe, struct spot_check *check) {
    struct build *build = choice->build;
    json_t *borrowed =
        json_pack("{s:O, s:O?, s:[]}", "directory", json_object_get(build->recipe, "directory"), "options",
                  json_object_get(build->recipe, "options"), "manifests");
    recipe_keep_manifests(borrowed, recipe);
    struct plan own_plan = build->plan;
    struct shard own_shard = build->shard;
    build->shard = (struct shard){0};
    status_t status = plan_init(&build->plan, json_object_get(borrowed, "manifests"), build->reporter);
    if (status == ST_OK && build_read(build) == ST_OK)
        status = check_plan(choice, check);
    plan_fini(&build->plan);
    build->plan = own_plan;
    build->shard = own_shard;
    json_decref(borrowed);
    return status;
}

/* A few rows will do, unless there is a sign of an edit: another script's stamp, or a later variant. */
static size_t rows_to_check(const struct choice *choice, const json_t *entry) {
    const struct producer *producer = &choice->build->producer;
    const json_t *stamp = note_field(entry, "stamp");
    if (!known_uses(entry) && (json_array_size(choice->siblings) > 1 ||
                               (stamp && !json_equal(stamp, json_object_get(producer->hello, "stamp")))))
        return SIZE_MAX;
    return SPOT_ROWS;
}

static bool needs_check(const struct build *build, const json_t *entry) {
    /* A producer with a revision has all its rows checked, by recheck.c. */
    if (config_uses(entry) || field_number(entry, "records") == 0 ||
        json_object_get(build->producer.hello, "revision"))
        return false;
    if (known_uses(entry)) {
        json_t *state = variant_state(entry);
        bool is_as_left = json_equal(state, note_field(entry, "checked"));
        json_decref(state);
        return json_object_size(known_uses(entry)) && !is_as_left;
    }
    return json_object_size(build->uses.declared) || json_object_size(build->uses.named);
}

static status_t try_entry(struct choice *choice, const json_t *entry, bool *serves) {
    struct build *build = choice->build;
    TRY(open_entry(build, entry));
    if ((*serves = !needs_check(build, entry)))
        return ST_OK;
    struct spot_check check = {.wanted = rows_to_check(choice, entry)};
    TRY(check_plan(choice, &check));
    if (!check.checked && view_own_recipe(entry))
        TRY(check_earlier_rows(choice, view_own_recipe(entry), &check));
    *serves = check.checked && !check.differing;
    struct formatted finding =
        *serves ? text_format("%zu row%s computed again agree%s, so they stay in service", check.checked,
                              plural(check.checked), check.checked == 1 ? "s" : "")
                : text_format("%s, so this build starts a new variant",
                              check.checked ? "a row computed again differs" : "there is no row to compare");
    reporter_say(build->reporter, "@%.*s has records that may come from other files; %s",
                 SHORT_FINGERPRINT_LENGTH, field_text(entry, "fingerprint"), finding.text);
    return ST_OK;
}

/* A file that is gone cannot be checked, and is no reason to compute. But no row is added without it. */
static status_t try_without_files(struct choice *choice, const json_t *entry, bool *serves) {
    struct build *build = choice->build;
    json_t *changes = changes_since(build, entry, build->uses.written);
    bool only_gone = json_object_size(changes) > 0;
    for (void *at = json_object_iter(changes); at; at = json_object_iter_next(changes, at)) {
        const char *label = json_object_iter_key(at);
        only_gone &= !json_object_get(build->uses.named, label) &&
                     !json_object_get(build->uses.declared, label) && access(label, F_OK) != 0 &&
                     strstr(build->options.exec, label);
    }
    status_t status = only_gone ? open_entry(build, entry) : ST_OK;
    if (only_gone && status == ST_OK)
        status = build_skip_unchanged(build);
    *serves = only_gone && status == ST_OK && build->plan.counts[ROW_WANTED] == 0;
    build_forget_unchanged(build);
    if (*serves) {
        reporter_say(build->reporter,
                     "warning: %s is gone; the records that were computed with it stay in service",
                     QUOTE_TEXT(json_object_iter_key(json_object_iter(changes))));
        json_object_update_missing(build->uses.named, known_uses(entry));
    }
    json_decref(changes);
    return status;
}

static void tell_what_changed(const struct choice *choice) {
    const json_t *entry = json_array_get(choice->siblings, 0);
    json_t *changes =
        known_uses(entry) ? changes_since(choice->build, entry, choice->build->uses.written) : NULL;
    size_t told = 0;
    for (void *at = json_object_iter(changes); at; at = json_object_iter_next(changes, at)) {
        if (told++ < MAX_NAMED_CHANGES)
            reporter_say(choice->build->reporter, "%s has changed since @%.*s was built",
                         QUOTE_TEXT(json_object_iter_key(at)), SHORT_FINGERPRINT_LENGTH,
                         field_text(entry, "fingerprint"));
    }
    json_decref(changes);
}

static bool is_taken(const struct choice *choice, const json_t *config) {
    for (size_t i = 0; i < json_array_size(choice->siblings); i++)
        if (json_equal(config, json_object_get(json_array_get(choice->siblings, i), "config")))
            return true;
    return false;
}

/* An adopted or a rebuilt variant may have the config that these files give, and other files' records. */
static status_t open_new(const struct choice *choice) {
    char *text = uses_config(&choice->build->uses, &choice->build->producer);
    json_t *config = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    free(text);
    for (json_int_t number = 2; is_taken(choice, config); number++)
        if (json_object_set_new(config, "number", json_integer(number)) != 0) {
            json_decref(config);
            return fail_memory();
        }
    text = json_dumps(config, JSON_COMPACT);
    json_decref(config);
    return build_reopen(choice->build, text);
}

static status_t choose(struct choice *choice, const json_t *replaced) {
    struct build *build = choice->build;
    TRY(find_siblings(choice));
    const json_t *match = NULL;
    const json_t *bare = NULL; /* the one without "uses" in its config */
    TRY(find_match(choice, false, &match));
    TRY(find_match(choice, true, &match));
    for (size_t i = 0; i < json_array_size(choice->siblings); i++) {
        const json_t *entry = json_array_get(choice->siblings, i);
        bare =
            config_uses(entry) || json_object_get(json_object_get(entry, "config"), "number") ? bare : entry;
        if (!match)
            TRY(inherit_writes(choice, entry, true, build->uses.written));
    }
    if (replaced && is_sibling(choice, replaced) && (!match || !known_uses(replaced)))
        match = replaced;
    if (!replaced && !match && bare && !known_uses(bare))
        match = bare;
    bool serves = match && replaced;
    if (match)
        TRY(replaced ? open_entry(build, match) : try_entry(choice, match, &serves));
    for (size_t i = 0; i < json_array_size(choice->siblings) && !match && !serves && !replaced; i++)
        if (build->options.exec)
            TRY(try_without_files(choice, json_array_get(choice->siblings, i), &serves));
    for (void *at = json_object_iter(choice->touched); at; at = json_object_iter_next(choice->touched, at)) {
        if (!json_object_get(build->uses.declared, json_object_iter_key(at)))
            json_object_set_new(build->uses.written, json_object_iter_key(at), json_null());
    }
    if (serves)
        return ST_OK;
    tell_what_changed(choice);
    return open_new(choice);
}

status_t variant_choose(struct build *build, const json_t *replaced) {
    if (build->producer.type->calls_function)
        return ST_OK;
    struct choice choice = {.build = build};
    status_t status = choose(&choice, replaced);
    json_decref(choice.config);
    json_decref(choice.siblings);
    json_decref(choice.touched);
    return status;
}
