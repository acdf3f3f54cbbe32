/* The user's private dataset holds a mark for each loaded pack, and a lease in it makes tasks take turns. */
#include "seed.h"

#include <unistd.h>

#include "daemon_view.h"
#include "identity.h"
#include "pack_load.h"

struct seeding {
    pc_cache *cache;
    struct pack_file *file;
    pc_dataset *marks, *dataset;
    struct path key;
};

/* A mark counts only for the variant that it was made for: not after a flush, nor after a loss to damage. */
static status_t variant_source(const struct seeding *seeding, pc_source *source) {
    json_t *entry;
    TRY(view_entry(seeding->cache, seeding->dataset, &entry));
    uint64_t state[] = {field_number(entry, "first_generation"), field_number(entry, "lost")};
    json_decref(entry);
    *source = pc_source_of((pc_bytes){state, sizeof state});
    return ST_OK;
}

static status_t is_loaded(const struct seeding *seeding, bool *loaded) {
    pc_source source;
    TRY(variant_source(seeding, &source));
    return pc_contains(seeding->marks, &(pc_query){pc_text(seeding->key.text), &source}, 1, loaded);
}

static status_t load(const struct seeding *seeding) {
    struct intake_counts counts;
    TRY(pack_load(seeding->file, 1, seeding->dataset, &counts));
    intake_print_summary(&counts, seeding->dataset, stderr, false);
    return counts.skipped ? fail(ST_BAD_VALUE, "some records were refused") : ST_OK;
}

static pc_status load_in_turn(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)count;
    const struct seeding *seeding = context;
    const pc_value mark = {.kind = PC_BOOL, .as.integer = true};
    bool loaded;
    TRY(is_loaded(seeding, &loaded));
    if (!loaded) {
        pc_source source;
        TRY(load(seeding));
        TRY(variant_source(seeding, &source));
        TRY(pc_put(seeding->marks, (pc_query){pc_text(seeding->key.text), &source}, &mark));
    }
    return pc_results_set(results, indices[0], &mark, PC_RESULT_NO_STORE);
}

static status_t load_once(struct seeding *seeding) {
    bool loaded;
    TRY(is_loaded(seeding, &loaded));
    if (loaded)
        return ST_OK;
    /* Nothing is ever stored under this key, so each task gets the lease in its turn. */
    struct path turn = path_format("turn for %s", seeding->key.text);
    pc_record *record;
    TRY(pc_get_or_compute(seeding->marks, (pc_query){.key = pc_text(turn.text)}, load_in_turn, seeding,
                          &record));
    pc_record_free(record);
    return ST_OK;
}

status_t seed_load(pc_cache *cache, struct pack_file *file) {
    struct seeding seeding = {
        .cache = cache, .file = file, .key = path_format("pack %016jx", (uintmax_t)file->identity)};
    pc_dataset_options options = {.size = sizeof options, .config = "{}", .lease_timeout = 1e6};
    status_t status =
        pc_dataset_new(cache, PATH(FILE_DIGESTS_NAME "%u", geteuid()), &options, &seeding.marks);
    if (status == ST_OK)
        status = pack_file_dataset(file, cache, file->name, false, &seeding.dataset);
    if (status == ST_OK)
        status = load_once(&seeding);
    pc_dataset_free(seeding.dataset);
    pc_dataset_free(seeding.marks);
    return status;
}
