/* What a run of --exec or --espeak did to the files that it uses, and the note that keeps it. */
#include "daemon_view.h"
#include "spot_check.h"
#include "variant.h"

json_t *variant_state(const json_t *entry) {
    return json_pack("{s:O?, s:O?}", "records", json_object_get(entry, "records"), "revision",
                     json_object_get(entry, "revision"));
}

status_t variant_watch(struct build *build, struct spot_check *check, json_t **touched) {
    struct uses before;
    struct uses after = {0};
    *touched = *touched ? *touched : json_object();
    status_t status = uses_init(&before, &build->producer, build->recipe, true);
    if (status == ST_OK)
        status = check ? spot_check_run(build, check) : spot_check_probe(build);
    if (status == ST_OK)
        status = uses_init(&after, &build->producer, build->recipe, true);
    if (status == ST_OK) {
        uses_add_differing(*touched, before.named, after.named);
        uses_add_differing(*touched, before.declared, after.declared);
    }
    uses_fini(&before);
    uses_fini(&after);
    return status;
}

/* A named file that was absent or empty before the run is taken for output. */
static void note_writes(const struct uses *before, const struct uses *now) {
    for (void *at = json_object_iter(now->named); at; at = json_object_iter_next(now->named, at)) {
        const char *label = json_object_iter_key(at);
        const json_t *then = json_object_get(before->named, label);
        if (json_object_get(before->written, label) ||
            (uses_is_empty(then) && !json_equal(then, json_object_iter_value(at))))
            json_object_set(before->written, label, json_object_iter_value(at));
    }
}

/* The command or the user may have changed them. One more run tells which. */
static status_t explain_changes(struct build *build, json_t *changes) {
    json_t *touched = NULL;
    status_t status = variant_watch(build, NULL, &touched);
    for (void *at = json_object_iter(changes); at && status == ST_OK;
         at = json_object_iter_next(changes, at)) {
        const char *label = json_object_iter_key(at);
        if (!json_object_get(touched, label)) {
            status = build_drop_stored(build);
            if (status == ST_OK)
                status = fail(ST_IO,
                              "%s was edited during the build, so this run's rows were dropped; run it again",
                              QUOTE_TEXT(label));
        } else if (json_object_get(build->uses.declared, label)) {
            reporter_say(
                build->reporter,
                "warning: the producer writes to %s, so each build computes everything; give --depends "
                "only what it reads",
                QUOTE_TEXT(label));
        } else {
            json_object_set_new(build->uses.written, label, json_null());
        }
    }
    json_decref(touched);
    return status;
}

/* `changes`, which may be NULL, gets the labels that count and have changed since the build began. */
static status_t look_again(const struct build *build, json_t *changes) {
    struct uses now;
    status_t status = uses_init(&now, &build->producer, build->recipe, false);
    if (status == ST_OK) {
        note_writes(&build->uses, &now);
        json_t *first = uses_counted(&build->uses, build->uses.written);
        json_t *second = uses_counted(&now, build->uses.written);
        for (void *at = json_object_iter(second); at; at = json_object_iter_next(second, at)) {
            if (!json_equal(json_object_iter_value(at), json_object_get(first, json_object_iter_key(at))))
                json_object_set_new(changes, json_object_iter_key(at), json_true());
        }
        json_decref(first);
        json_decref(second);
    }
    uses_fini(&now);
    return status;
}

status_t variant_settle(struct build *build) {
    bool has_run = !build->producer.workers->pid;
    if (build->producer.type->calls_function || !has_run)
        return ST_OK;
    json_t *changes = json_object();
    status_t status = look_again(build, changes);
    if (status == ST_OK && json_object_size(changes) && (status = explain_changes(build, changes)) == ST_OK)
        status = look_again(build, NULL);
    json_decref(changes);
    return status;
}

static bool is_adopted(const struct build *build) {
    json_t *config = json_loads(pc_dataset_config(build->dataset), JSON_ALLOW_NUL, NULL);
    bool is_bare = !json_object_get(config, "uses");
    json_decref(config);
    return is_bare && !build->producer.type->calls_function &&
           json_object_size(build->uses.declared) + json_object_size(build->uses.named) > 0;
}

void variant_add_to_note(const struct build *build, bool finished, json_t *note) {
    /* A build that is killed has to find its variant again, though its log has grown. */
    if (build->producer.type->calls_function ||
        (!finished && build->computed && look_again(build, NULL) != ST_OK))
        return;
    json_object_set_new(note, "uses", uses_counted(&build->uses, build->uses.written));
    if (json_object_size(build->uses.written))
        json_object_set(note, "writes", build->uses.written);
    json_t *entry = NULL;
    if (is_adopted(build) && view_entry(build->cache, build->dataset, &entry) == ST_OK)
        json_object_set_new(note, "checked", variant_state(entry));
    json_decref(entry);
}

status_t variant_note_swap(struct build *build) {
    if (!is_adopted(build) && !json_object_get(build->producer.hello, "revision"))
        return ST_OK;
    TRY(build_reopen(build, strdup(pc_dataset_config(build->dataset))));
    return build_annotate(build, true);
}
