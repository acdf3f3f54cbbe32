/* Finds the variant that a function is to fill, or starts one. A wrong choice would cost computations, but
 * give no wrong value: each record is held against its own trace. */
#include <stdatomic.h>
#include <stdlib.h>

#include "builds.h"
#include "dataset.h"
#include "evidence.h"
#include "evidence_store.h"
#include "json_fields.h"
#include "text.h"
#include "tolerance.h"

enum { MAX_NAMED_CAUSES = 8 };

struct choice {
    const pc_dataset *natural; /* as in variants_choose() */
    const struct function *function;
    json_t *config; /* that a new variant would have */
    json_t *entries;
};

static json_t *evidence_in(const json_t *entry) {
    return json_object_get(entry, "evidence");
}

static char *config_text(const json_t *config) {
    return json_dumps(config, JSON_COMPACT | JSON_ENCODE_ANY);
}

/* 0 if it does not serve the function. A variant that the user has accepted comes before the newer one, and
 * one that is known to agree before one that would need a spot check. */
static status_t rank(const struct choice *choice, const json_t *entry, unsigned *points) {
    const json_t *evidence = evidence_in(entry);
    enum relation relation;
    struct hex maker;
    *points = 0;
    if (!json_is_true(json_object_get(evidence, "chosen")) ||
        !configs_agree_on(json_object_get(entry, "config"), choice->config, TOLERANCE_KEY) ||
        !configs_agree_on(json_object_get(entry, "config"), choice->config, CORPUS_KEY))
        return ST_OK;
    TRY(evidence_relation(evidence, choice->function, &relation, &maker));
    const json_t *agrees = json_object_get(json_object_get(evidence, "makers"), maker.text);
    bool is_known = json_is_true(agrees) || field_digest(evidence, "foundation") ==
                                                field_digest(choice->function->facts, "foundation");
    if (relation >= RELATION_OWN && !json_is_false(agrees))
        *points = relation == RELATION_ACCEPTED ? 3 : 1 + is_known;
    return ST_OK;
}

static bool is_later(const json_t *entry, const json_t *other) {
    return !other || field_number(entry, "last_used_micros") >= field_number(other, "last_used_micros");
}

static status_t find_serving(struct choice *choice, const json_t **best) {
    json_decref(choice->entries);
    TRY(variants_list(choice->natural->cache, choice->natural->name, false, &choice->entries));
    unsigned most = 0;
    for (size_t i = 0; i < json_array_size(choice->entries); i++) {
        const json_t *entry = json_array_get(choice->entries, i);
        unsigned points;
        TRY(rank(choice, entry, &points));
        if (points > most || (points && points == most && is_later(entry, *best))) {
            most = points;
            *best = entry;
        }
    }
    return ST_OK;
}

/* A run with other settings is another experiment, and not the change that the user has accepted. */
static const json_t *find_accepting(const struct choice *choice) {
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(choice->entries); i++) {
        const json_t *entry = json_array_get(choice->entries, i);
        bool accepts = json_is_true(json_object_get(evidence_in(entry), "accepts_next")) &&
                       json_is_true(json_object_get(evidence_in(entry), "chosen")) &&
                       configs_are_one_experiment(json_object_get(entry, "config"), choice->config);
        best = accepts && is_later(entry, best) ? entry : best;
    }
    return best;
}

/* The variant that keeps the config from being used. One without evidence has only traced records and puts.
 */
static const json_t *find_holder(const struct choice *choice) {
    for (size_t i = 0; i < json_array_size(choice->entries); i++) {
        const json_t *entry = json_array_get(choice->entries, i);
        if (json_equal(json_object_get(entry, "config"), choice->config))
            return evidence_in(entry) || json_object_get(entry, "release") ? entry : NULL;
    }
    return NULL;
}

/* Adds to the config's "uses" what sets the function apart, so that the notice of the new variant names it.
 */
static status_t make_config_unique(struct choice *choice) {
    json_t *labels = json_object_get(choice->function->facts, "labels");
    unsigned number = 2;
    for (const json_t *holder; (holder = find_holder(choice));) {
        if (!json_object_get(choice->config, "uses"))
            json_object_set_new(choice->config, "uses", json_object());
        json_t *uses = json_object_get(choice->config, "uses");
        const json_t *theirs = json_object_get(evidence_in(holder), "labels");
        size_t named = 0;
        const char *label;
        json_t *digest;
        json_object_foreach (labels, label, digest) {
            if (theirs && named < MAX_NAMED_CAUSES && !json_object_get(uses, label) &&
                !json_equal(digest, json_object_get(theirs, label)))
                named += json_object_set(uses, label, digest) == 0;
        }
        if (!named && json_object_set_new(uses, "something that it reads", json_sprintf("%u", number++)) != 0)
            return fail_memory();
    }
    return ST_OK;
}

/* Someone who may not store, or finds the cache full, still reads what is there. */
static status_t write_evidence(const struct choice *choice, const json_t *config, const json_t *evidence) {
    SCOPED_MEMORY char *text = config_text(config);
    if (!text || !evidence)
        return fail_memory();
    pc_dataset_options options = choice->natural->options;
    options.config = text;
    SCOPED_DATASET *dataset = NULL;
    TRY(pc_dataset_new(choice->natural->cache, choice->natural->name, &options, &dataset));
    status_t status = variant_set_evidence(dataset, evidence);
    return status == ST_DENIED || status == ST_FULL ? ST_OK : status;
}

static status_t choose(struct choice *choice, bool may_start, const json_t **config) {
    const json_t *entry = NULL;
    HELD_LOCK *lock = NULL;
    TRY(find_serving(choice, &entry));
    if (!entry && (may_start || find_accepting(choice))) {
        TRY(evidence_lock(choice->natural, &lock));
        TRY(find_serving(choice, &entry));
    }
    bool is_accepted = !entry && (entry = find_accepting(choice));
    if (is_accepted) {
        TRY(evidence_admit(evidence_in(entry), choice->function));
        cache_log(choice->natural->cache,
                  "dataset %s: the code has changed, and @%.*s serves it after `phonocache accept`, if a "
                  "spot check agrees",
                  QUOTE_TEXT(choice->natural->name), SHORT_FINGERPRINT_LENGTH,
                  field_text(entry, "fingerprint"));
    }
    if (entry) {
        *config = json_object_get(entry, "config");
        return is_accepted || json_is_true(json_object_get(entry, "is_overruled"))
                   ? write_evidence(choice, *config, evidence_in(entry))
                   : ST_OK;
    }
    TRY(make_config_unique(choice));
    *config = choice->config;
    if (!may_start)
        return fail(ST_MISS, "no variant serves it");
    json_auto_t *evidence = evidence_new(choice->function);
    return write_evidence(choice, *config, evidence);
}

status_t variants_choose(const pc_dataset *natural, const struct function *function, bool may_start,
                         char **config) {
    pc_cache *cache = natural->cache;
    struct choice choice = {natural, function, json_loads(natural->config, JSON_ALLOW_NUL, NULL), NULL};
    const json_t *chosen = NULL;
    status_t status = choice.config ? choose(&choice, may_start, &chosen) : fail_memory();
    *config = status == ST_OK || status == ST_MISS ? config_text(chosen) : NULL;
    if (status == ST_UNAVAILABLE && !atomic_exchange(&cache->warned, true))
        cache_log(cache, "computing without the cache for now: %s", failure_text());
    json_decref(choice.config);
    json_decref(choice.entries);
    return status == ST_OK && !*config ? fail_memory() : status;
}
