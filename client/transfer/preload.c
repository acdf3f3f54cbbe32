/* The user's private dataset holds a mark for each loaded pack, and one for all of a variant's packs
 * together, as these may overwrite each other. A lease in it makes tasks take turns. */
#include "preload.h"

#include "checksum.h"
#include "daemon_view.h"
#include "identity.h"
#include "pack_load.h"

/* The packs of one variant. */
struct seeding {
    pc_cache *cache;
    const struct pack_set *set;
    const struct pack_file *first;
    uint64_t identity; /* of them all, in their order */
    pc_dataset *marks, *dataset;
};

static const pc_value mark = {.kind = PC_BOOL, .as.integer = true};

static bool is_same_variant(const struct pack_file *a, const struct pack_file *b) {
    return strcmp(a->name, b->name) == 0 && strcmp(a->config, b->config) == 0;
}

/* A mark counts only while no record has been replaced, deleted or lost. */
static status_t variant_source(const struct seeding *seeding, pc_source *source) {
    json_t *entry;
    TRY(view_entry(seeding->cache, seeding->dataset, &entry));
    uint64_t state[] = {field_number(entry, "first_generation"), field_number(entry, "lost"),
                        field_number(entry, "revision"), 0};
    /* Release 0.1.0 has no revisions, so there any write counts. */
    if (!state[2]) {
        state[2] = field_number(entry, "generation");
        state[3] = field_number(entry, "writes") + field_number(entry, "deletes");
    }
    json_decref(entry);
    *source = pc_source_of((pc_bytes){state, sizeof state});
    return ST_OK;
}

static struct path mark_key(uint64_t identity) {
    return path_format("pack %016jx", (uintmax_t)identity);
}

static status_t is_marked(const struct seeding *seeding, uint64_t identity, bool *marked) {
    pc_source source;
    TRY(variant_source(seeding, &source));
    return pc_contains(seeding->marks, &(pc_query){pc_text(mark_key(identity).text), &source}, 1, marked);
}

static status_t put_mark(const struct seeding *seeding, uint64_t identity) {
    pc_source source;
    TRY(variant_source(seeding, &source));
    return pc_put(seeding->marks, (pc_query){pc_text(mark_key(identity).text), &source}, &mark);
}

static status_t load_unless_marked(const struct seeding *seeding, const struct pack_file *file) {
    bool loaded;
    TRY(is_marked(seeding, file->identity, &loaded));
    if (loaded)
        return ST_OK;
    struct intake_counts counts;
    TRY(pack_load(file, 1, seeding->dataset, &counts));
    intake_print_summary(&counts, seeding->dataset, stderr, false);
    return counts.skipped ? fail(ST_BAD_VALUE, "some records were refused")
                          : put_mark(seeding, file->identity);
}

static pc_status load_in_turn(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)count;
    const struct seeding *seeding = context;
    bool loaded;
    TRY(is_marked(seeding, seeding->identity, &loaded));
    for (size_t i = 0; !loaded && i < pack_set_count(seeding->set); i++)
        if (is_same_variant(pack_set_file(seeding->set, i), seeding->first))
            TRY(load_unless_marked(seeding, pack_set_file(seeding->set, i)));
    if (!loaded)
        TRY(put_mark(seeding, seeding->identity));
    return pc_results_set(results, indices[0], &mark, PC_RESULT_NO_STORE);
}

static status_t load_once(struct seeding *seeding) {
    bool loaded;
    TRY(is_marked(seeding, seeding->identity, &loaded));
    if (loaded)
        return ST_OK;
    /* Nothing is ever stored under this key, so each task gets the lease in its turn. */
    struct path turn =
        path_format("turn for %s@%s", seeding->first->name, pc_dataset_fingerprint(seeding->dataset));
    pc_record *record;
    TRY(pc_get_or_compute(seeding->marks, (pc_query){.key = pc_text(turn.text)}, load_in_turn, seeding,
                          &record));
    pc_record_free(record);
    return ST_OK;
}

/* Does nothing unless that pack is its variant's first. */
static status_t load_variant(struct seeding seeding) {
    for (size_t i = 0; i < pack_set_count(seeding.set); i++) {
        const struct pack_file *file = pack_set_file(seeding.set, i);
        if (!is_same_variant(file, seeding.first))
            continue;
        if (file < seeding.first)
            return ST_OK;
        seeding.identity = checksum_64(slice_of(&file->identity, sizeof file->identity), seeding.identity);
    }
    TRY(pack_file_dataset(seeding.first, seeding.cache, seeding.first->name, false, &seeding.dataset));
    status_t status = load_once(&seeding);
    pc_dataset_free(seeding.dataset);
    return status;
}

status_t seed_load(pc_cache *cache, const struct pack_set *set) {
    if (!pack_set_count(set))
        return ST_OK;
    json_t *daemon;
    TRY(view_status(cache, &daemon));
    struct path name = path_format(FILE_DIGESTS_NAME "%ju", (uintmax_t)view_own_uid(daemon));
    json_decref(daemon);
    pc_dataset *marks;
    TRY(pc_dataset_new(
        cache, name.text,
        &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = "{}", .lease_timeout = 1e6},
        &marks));
    status_t status = ST_OK;
    for (size_t i = 0; i < pack_set_count(set) && status == ST_OK; i++)
        status = load_variant((struct seeding){cache, set, pack_set_file(set, i), .marks = marks});
    pc_dataset_free(marks);
    return status;
}
