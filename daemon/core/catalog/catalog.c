#include "catalog.h"

#include <assert.h>

#include "canonical.h"
#include "config_diff.h"
#include "experiment.h"
#include "text.h"

enum { MAX_VARIANTS_SHOWN = 5 };

/* Sorted by name and then by age, the order in which `status` lists them. */
void catalog_insert(struct variant *variant) {
    struct core *core = variant->core;
    core->variant_count++;
    struct variant *other;
    TAILQ_FOREACH (other, &core->variants, link) {
        int order = strcmp(variant->identity.name, other->identity.name);
        if (order < 0 || (order == 0 && variant->current->id < other->current->id)) {
            TAILQ_INSERT_BEFORE(other, variant, link);
            return;
        }
    }
    TAILQ_INSERT_TAIL(&core->variants, variant, link);
}

bool catalog_matches(const struct variant *variant, struct slice name, struct slice prefix) {
    return slice_starts_with(slice_of(variant->identity.fingerprint, FINGERPRINT_LENGTH), prefix) &&
           slice_is(name, variant->identity.name);
}

static struct variant *next_existing(struct variant *from, struct slice name, struct slice prefix) {
    while (from && !(catalog_matches(from, name, prefix) && variant_exists(from)))
        from = TAILQ_NEXT(from, link);
    return from;
}

static status_t no_such_variant(struct core *core, struct slice name) {
    if (next_existing(TAILQ_FIRST(&core->variants), name, NO_SLICE))
        return fail(ST_NO_DATASET,
                    "nothing is stored under this config, only under others; `phonocache status` lists them");
    struct suggestion suggestion = {.typed = name};
    const struct variant *variant;
    TAILQ_FOREACH (variant, &core->variants, link)
        if (variant_is_listed(variant))
            suggestion_offer(&suggestion, variant->identity.name);
    if (suggestion.best)
        return fail(ST_NO_DATASET, "the dataset's name is unknown; did you mean %s?",
                    QUOTE_TEXT(suggestion.best));
    return fail(ST_NO_DATASET, "the dataset's name is unknown; `phonocache ls` lists the known ones");
}

status_t catalog_find(struct core *core, struct slice name, struct slice fingerprint,
                      struct variant **variant) {
    if (fingerprint.size != FINGERPRINT_LENGTH)
        return fail(ST_BAD_ARGUMENT, "this request needs a fingerprint of %d digits", FINGERPRINT_LENGTH);
    TAILQ_FOREACH (*variant, &core->variants, link)
        if (catalog_matches(*variant, name, fingerprint))
            return ST_OK;
    return no_such_variant(core, name);
}

static status_t ambiguous(struct variant *first, struct slice name, struct slice prefix) {
    SCOPED_BUFFER text = {0};
    size_t count = 1;
    for (struct variant *other = first; (other = next_existing(TAILQ_NEXT(other, link), name, prefix));) {
        if (count++ >= MAX_VARIANTS_SHOWN)
            continue;
        buffer_printf(&text, "; @%.*s and @%.*s differ", SHORT_FINGERPRINT_LENGTH,
                      first->identity.fingerprint, SHORT_FINGERPRINT_LENGTH, other->identity.fingerprint);
        config_diff_after_verb(&text, first->config, other->config);
    }
    failure_set(
        "the name has %zu variants, so add @FINGERPRINT to it, or in a program give its settings, or drop "
        "the others with `phonocache flush NAME@FINGERPRINT`%s",
        count, buffer_text(&text));
    return ST_AMBIGUOUS;
}

status_t catalog_resolve(struct core *core, struct slice name, struct slice prefix,
                         struct variant **variant) {
    *variant = next_existing(TAILQ_FIRST(&core->variants), name, prefix);
    if (!*variant)
        return no_such_variant(core, name);
    return next_existing(TAILQ_NEXT(*variant, link), name, prefix) ? ambiguous(*variant, name, prefix)
                                                                   : ST_OK;
}

static status_t check_identity(const struct message *request) {
    TRY(identity_check_name(request->name));
    SCOPED_BUFFER canonical = {0};
    TRY(canonical_rewrite(request->config, &canonical));
    if (!slice_equal(buffer_slice(&canonical), request->config))
        return fail(ST_BAD_ARGUMENT, "the config is not in canonical form");
    struct identity identity;
    identity_init(&identity, request->name, request->config);
    if (!slice_is(request->fingerprint, identity.fingerprint))
        return fail(ST_BAD_ARGUMENT, "the fingerprint is not that of the config");
    return ST_OK;
}

status_t catalog_create(struct core *core, const struct message *request, uid_t owner,
                        struct variant **variant) {
    TRY(check_identity(request));
    if (core->variant_count >= MAX_DATASETS)
        return fail(ST_FULL,
                    "the cache holds %d datasets, which is the limit, and each is in use or holds values "
                    "that were built or put; flush some",
                    MAX_DATASETS);
    struct variant *made = variant_new(core, request->name, request->config, 0);
    if (!made)
        return fail_memory();
    made->current->keys.is_complete = true;
    made->owner = owner;
    made->shared = request->shared;
    catalog_insert(made);
    *variant = made;
    return ST_OK;
}

void catalog_remove(struct variant *variant) {
    TAILQ_REMOVE(&variant->core->variants, variant, link);
    variant->core->variant_count--;
    struct generation *current = variant->current;
    variant->current = NULL;
    catalog_retire(current);
    if (variant->draft)
        catalog_retire(variant->draft);
    variant->draft = NULL;
    variant_release(variant);
}

void catalog_retire(struct generation *generation) {
    generation->retired = true;
    generation_drop_hints(generation);
    generation_release(generation);
}

struct generation *catalog_pin(struct generation *generation) {
    generation->variant->pins++;
    return generation_retain(generation);
}

void catalog_unpin(struct generation *generation) {
    struct variant *variant = generation->variant;
    assert(variant->pins);
    bool is_abandoned = --variant->pins == 0 && variant->current && !variant->on_disk;
    generation_release(generation);
    if (is_abandoned)
        catalog_remove(variant);
}

const struct variant *catalog_last_used_sibling(const struct variant *variant) {
    const struct variant *known = NULL;
    struct slice name = slice_of_text(variant->identity.name);
    for (struct variant *other = TAILQ_FIRST(&variant->core->variants);
         (other = next_existing(other, name, NO_SLICE)); other = TAILQ_NEXT(other, link))
        if (!known || other->last_used_micros >= known->last_used_micros)
            known = other;
    return known;
}

static void append_shell_argument(struct buffer *out, const char *word) {
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@%";
    const char *quote = word[strspn(word, safe)] ? "'" : "";
    buffer_printf(out, "%s%s", word[0] == '-' ? "-- " : "", quote);
    for (; *word; word++)
        buffer_printf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
    buffer_append_text(out, quote);
}

static bool are_one_experiment(const struct variant *variant, const struct variant *other) {
    json_auto_t *config = NULL;
    json_auto_t *other_config = NULL;
    return canonical_parse(slice_of_text(variant->config), &config) == ST_OK &&
           canonical_parse(slice_of_text(other->config), &other_config) == ST_OK &&
           configs_are_one_experiment(config, other_config);
}

void catalog_describe_new_variant(const struct variant *variant, bool offers_accept, struct buffer *out) {
    const struct variant *known = catalog_last_used_sibling(variant);
    if (!known)
        return;
    buffer_printf(out, "dataset %s: this config starts the new variant @%.*s; it differs from @%.*s",
                  QUOTE_TEXT(variant->identity.name), SHORT_FINGERPRINT_LENGTH, variant->identity.fingerprint,
                  SHORT_FINGERPRINT_LENGTH, known->identity.fingerprint);
    config_diff_after_verb(out, variant->config, known->config);
    if (!offers_accept || !known->evidence || !are_one_experiment(variant, known))
        return;
    buffer_append_text(out, "; if that is harmless, run `phonocache accept ");
    append_shell_argument(
        out, FORMAT("%s@%.*s", known->identity.name, SHORT_FINGERPRINT_LENGTH, known->identity.fingerprint));
    buffer_append_text(out, "`");
}
