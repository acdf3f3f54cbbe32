#include "variant_choice.h"

#include <stdlib.h>

#include "canonical.h"
#include "job.h"
#include "json_fields.h"
#include "tags.h"
#include "tolerance.h"

/* Of a function's config, these are the user's. */
static const char *const given_to_function[] = {"settings", "config", "version", "bound", TOLERANCE_KEY};
/* Of another producer's, all but these. */
static const char *const found_by_producer[] = {"uses",      "number",   "rules",
                                                "espeak_ng", "capitals", CORPUS_KEY};

static bool is_listed(const char *field, const char *const *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(field, list[i]) == 0)
            return true;
    return false;
}

static bool has_settings_of(const json_t *config, const json_t *other) {
    bool is_function = json_object_get(config, "function") && json_object_get(config, "code");
    const char *field;
    json_t *value;
    json_object_foreach ((json_t *)config, field, value) {
        bool counts = is_function ? is_listed(field, given_to_function, COUNT_OF(given_to_function)) &&
                                        !json_object_get(value, "self")
                                  : !is_listed(field, found_by_producer, COUNT_OF(found_by_producer));
        if (counts && !json_equal(value, json_object_get(other, field)))
            return false;
    }
    return json_is_object(config);
}

bool builds_have_same_settings(const json_t *config, const json_t *other) {
    return has_settings_of(config, other) && has_settings_of(other, config);
}

bool builds_have_same_role(const json_t *config, const json_t *other) {
    return builds_have_same_settings(config, other) && configs_agree_on(config, other, CORPUS_KEY) &&
           configs_agree_on(config, other, "function");
}

static json_t *heads_of(const json_t *entry) {
    return json_object_get(json_object_get(entry, "evidence"), BUILDS_KEY);
}

static const json_t *config_of(const json_t *entry) {
    return json_object_get(entry, "config");
}

/* An unfinished build that was started after the horizon counts as the finished one before it, if any. */
static uint64_t counted_start(const json_t *head, uint64_t horizon) {
    uint64_t started = field_number(head, "started");
    return started <= horizon || head_last_finished(head) ? started : 0;
}

static uint64_t last_start(const json_t *entry, uint64_t horizon) {
    uint64_t last = 0;
    const char *tag;
    json_t *head;
    json_object_foreach (heads_of(entry), tag, head)
        last = larger(last, counted_start(head, horizon));
    return last;
}

uint64_t builds_last_start(const json_t *entry, bool only_finished) {
    return last_start(entry, only_finished ? 0 : UINT64_MAX);
}

static bool exists(const json_t *entry) {
    return !json_is_true(json_object_get(entry, "is_hidden")) ||
           json_is_true(json_object_get(entry, "is_published"));
}

static enum match match_tag(const json_t *entry, const char *tag) {
    enum match match;
    heads_find_tag(heads_of(entry), tag, &match);
    return !heads_of(entry) && json_object_get(entry, "release") && strcmp(tag, TAG_OF_OLD_RECORDS) == 0
               ? MATCH_EXACT
               : match;
}

/* Leaves those that have the tag, if any has. */
static void narrow(json_t *entries, const char *tag) {
    enum match best = MATCH_NONE;
    for (size_t i = 0; tag && i < json_array_size(entries); i++)
        best = (enum match)larger(best, match_tag(json_array_get(entries, i), tag));
    for (size_t i = json_array_size(entries); best && i-- > 0;)
        if (match_tag(json_array_get(entries, i), tag) < best)
            json_array_remove(entries, i);
}

static bool have_one_meaning(const json_t *entries) {
    for (size_t i = 1; i < json_array_size(entries); i++)
        if (!builds_have_same_settings(config_of(json_array_get(entries, i)),
                                       config_of(json_array_get(entries, 0))))
            return false;
    return true;
}

/* A build that has failed on every row leaves an empty variant. */
static void drop_failures(json_t *entries) {
    for (size_t i = json_array_size(entries); i-- > 0 && json_array_size(entries) > 1;) {
        const json_t *entry = json_array_get(entries, i);
        if (!field_number(entry, "records") && !json_is_true(json_object_get(entry, "is_published")) &&
            heads_of(entry) && !last_start(entry, 0))
            json_array_remove(entries, i);
    }
}

/* Of the build with the tag, if it has one. */
static uint64_t start_for(const json_t *entry, const char *tag, uint64_t horizon) {
    const char *found = tag ? heads_find_tag(heads_of(entry), tag, &(enum match){0}) : NULL;
    return found ? counted_start(json_object_get(heads_of(entry), found), horizon)
                 : last_start(entry, horizon);
}

/* Among those with the settings of `like`, unless that is NULL. NULL if none has a build. */
static const json_t *started_last(const json_t *entries, const json_t *like, const char *tag,
                                  uint64_t horizon) {
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if ((!like || (exists(entry) && builds_have_same_settings(config_of(entry), config_of(like)))) &&
            start_for(entry, tag, horizon) > start_for(best, tag, horizon))
            best = entry;
    }
    return best;
}

const json_t *builds_meant_by_settings(const json_t *entries, const json_t *entry) {
    json_t *heads = (json_t *)heads_of(entry);
    for (void *at = json_object_iter(heads); at; at = json_object_iter_next(heads, at)) {
        json_auto_t *with_tag = json_copy((json_t *)entries);
        narrow(with_tag, json_object_iter_key(at));
        if (started_last(with_tag, entry, json_object_iter_key(at), UINT64_MAX) == entry)
            return entry;
    }
    return started_last(entries, entry, NULL, UINT64_MAX);
}

/* NULL if that is ambiguous. */
static const json_t *choose(pc_dataset *dataset, json_t *entries) {
    narrow(entries, dataset->options.tag);
    if (!have_one_meaning(entries))
        drop_failures(entries);
    uint64_t chosen = job_parents_choice(dataset, dataset->attached ? dataset->identity.fingerprint : "");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (json_array_size(entries) == 1 ||
            strtoull(field_text(json_array_get(entries, i), "fingerprint"), NULL, 16) == chosen)
            return json_array_get(entries, i);
    if (!have_one_meaning(entries))
        return NULL;
    const json_t *best = started_last(entries, NULL, dataset->options.tag, job_horizon(dataset));
    return best ? best : started_last(entries, NULL, dataset->options.tag, UINT64_MAX);
}

static uint64_t most_rows(const json_t *heads) {
    uint64_t most = 0;
    const char *tag;
    json_t *head;
    json_object_foreach ((json_t *)heads, tag, head)
        most = larger(most, head_sum(head_last_finished(head), "rows"));
    return most;
}

const char *builds_left_behind(const json_t *entry, const json_t *later_heads) {
    const char *tag;
    json_t *head;
    json_object_foreach (heads_of(entry), tag, head) {
        enum match match;
        heads_find_tag(later_heads, field_text(head, "given"), &match);
        if (head_is_finished(head) && !match && !json_object_get(later_heads, tag) &&
            json_object_get(head, "inputs") && head_sum(head, "rows") > most_rows(later_heads))
            return tag;
    }
    return NULL;
}

status_t variant_check_left_behind(pc_dataset *dataset, const json_t *heads) {
    if (dataset->builds.is_pinned || dataset->options.unchecked ||
        !(dataset->read_only || dataset->builds.has_settings))
        return ST_OK;
    json_auto_t *entries = NULL;
    status_t status = variants_list(dataset->cache, dataset->name, false, &entries);
    json_auto_t *own = json_loads(dataset->config, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *tag =
            builds_have_same_role(own, config_of(entry)) && last_start(entry, 0) <= job_horizon(dataset)
                ? builds_left_behind(entry, heads)
                : NULL;
        if (tag)
            return fail(ST_AMBIGUOUS,
                        "its larger build %s is only in the variant @%.*s, of other code or state. Run that "
                        "build again, or choose a build with tag=",
                        QUOTE_TEXT(tag), SHORT_FINGERPRINT_LENGTH, field_text(entry, "fingerprint"));
    }
    return status == ST_INTERRUPTED ? status : ST_OK;
}

status_t variant_choose_by_builds(pc_dataset *dataset, enum effort effort, struct buffer *config) {
    json_auto_t *entries = NULL;
    TRY(variants_list(dataset->cache, dataset->name, effort == EFFORT_PERSIST, &entries));
    for (size_t i = json_array_size(entries); i-- > 0;)
        if (!exists(json_array_get(entries, i)))
            json_array_remove(entries, i);
    const json_t *best = choose(dataset, entries);
    config->size = 0;
    if (best)
        canonical_append(config, config_of(best));
    return best ? ST_OK : ST_AMBIGUOUS;
}

static bool was_built_with(const json_t *entry, const json_t *own, const json_t *settings) {
    const json_t *config = config_of(entry);
    const json_t *given =
        json_object_get(config, json_object_get(config, "settings") ? "settings" : "config");
    return exists(entry) && json_object_get(config, "producer") &&
           (given ? json_equal(given, settings) : json_is_object(settings) && !json_object_size(settings)) &&
           (!json_object_get(own, TOLERANCE_KEY) || configs_agree_on(own, config, TOLERANCE_KEY));
}

static bool has_own(const pc_dataset *dataset, const json_t *entries) {
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (exists(json_array_get(entries, i)) &&
            (!dataset->options.tag || match_tag(json_array_get(entries, i), dataset->options.tag)) &&
            strcmp(field_text(json_array_get(entries, i), "fingerprint"), dataset->identity.fingerprint) == 0)
            return true;
    return false;
}

status_t builds_find_settings(pc_dataset *dataset, const json_t *settings, char **config) {
    *config = NULL;
    json_auto_t *local = NULL;
    json_auto_t *entries = NULL;
    TRY(variants_describe(dataset->cache, dataset->name, NULL, false, &local));
    if (has_own(dataset, local))
        return ST_OK;
    if (dataset->is_shared)
        TRY(variants_list(dataset->cache, dataset->name, false, &entries));
    else
        entries = json_incref(local);
    if (has_own(dataset, entries))
        return ST_OK;
    json_auto_t *own = json_loads(dataset->config, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    for (size_t i = json_array_size(entries); i-- > 0;)
        if (!was_built_with(json_array_get(entries, i), own, settings))
            json_array_remove(entries, i);
    const json_t *best = choose(dataset, entries);
    if (!best && json_array_size(entries))
        return dataset_blame(dataset, NO_SLICE,
                             fail(ST_AMBIGUOUS,
                                  "%zu variants were built with these settings; add the fingerprint of one "
                                  "to the name, as `phonocache status` shows it",
                                  json_array_size(entries)));
    if (best)
        job_note_choice(dataset, dataset->identity.fingerprint, field_text(best, "fingerprint"));
    return !best || (*config = json_dumps(config_of(best), JSON_COMPACT)) ? ST_OK : fail_memory();
}
