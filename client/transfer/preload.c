/* The user's private dataset holds a mark for each loaded pack, and one for all of a variant's packs
 * together, as these may overwrite each other. A lease in it makes tasks take turns. */
#include "preload.h"

#include "builds.h"
#include "checksum.h"
#include "daemon_view.h"
#include "pack_load.h"
#include "text.h"

/* The packs of one variant. */
struct preload {
    pc_cache *cache;
    const struct reporter *reporter;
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
static status_t variant_source(const struct preload *preload, pc_source *source) {
    json_auto_t *entry = NULL;
    TRY(view_entry(preload->cache, preload->dataset, &entry));
    uint64_t state[] = {field_number(entry, "first_generation"), field_number(entry, "lost"),
                        field_number(entry, "revision"), 0};
    *source = pc_source_of((pc_bytes){state, sizeof state});
    return ST_OK;
}

static struct formatted mark_key(uint64_t identity) {
    return text_format("pack %016jx", (uintmax_t)identity);
}

static status_t is_marked(const struct preload *preload, uint64_t identity, bool *marked) {
    pc_source source;
    TRY(variant_source(preload, &source));
    return pc_contains(preload->marks, &(pc_query){pc_text(mark_key(identity).text), &source}, 1, marked);
}

static status_t put_mark(const struct preload *preload, uint64_t identity) {
    pc_source source;
    TRY(variant_source(preload, &source));
    return pc_put(preload->marks, (pc_query){pc_text(mark_key(identity).text), &source}, &mark);
}

static status_t load_unless_marked(const struct preload *preload, const struct pack_file *file) {
    bool loaded;
    TRY(is_marked(preload, file->identity, &loaded));
    if (loaded)
        return ST_OK;
    struct intake_counts counts;
    TRY(pack_load(preload->cache, file, 1, preload->dataset, preload->reporter, &counts));
    reporter_say(preload->reporter, "%s", intake_summary(&counts, preload->dataset).text);
    return counts.skipped ? fail(ST_BAD_VALUE, "some records were refused")
                          : put_mark(preload, file->identity);
}

static pc_status load_in_turn(void *context, const size_t *indices, size_t count, pc_results *results) {
    (void)count;
    const struct preload *preload = context;
    bool loaded;
    TRY(is_marked(preload, preload->identity, &loaded));
    for (size_t i = 0; !loaded && i < pack_set_count(preload->set); i++)
        if (is_same_variant(pack_set_file(preload->set, i), preload->first))
            TRY(load_unless_marked(preload, pack_set_file(preload->set, i)));
    if (!loaded)
        TRY(put_mark(preload, preload->identity));
    return pc_results_set(results, indices[0], &mark, PC_RESULT_NO_STORE);
}

static status_t load_once(struct preload *preload) {
    bool loaded;
    TRY(is_marked(preload, preload->identity, &loaded));
    if (loaded)
        return ST_OK;
    /* Nothing is ever stored under this key, so each task gets the lease in its turn. */
    struct formatted turn =
        text_format("turn for %s@%s", preload->first->name, pc_dataset_fingerprint(preload->dataset));
    pc_record *record;
    TRY(pc_get_or_compute(preload->marks, (pc_query){.key = pc_text(turn.text)}, load_in_turn, preload,
                          &record));
    pc_record_free(record);
    return ST_OK;
}

/* The builds that the packs have brought. */
static status_t check_finished(const struct preload *preload) {
    const char *tag;
    json_t *head;
    json_object_foreach (json_object_get(preload->first->evidence, BUILDS_KEY), tag, head) {
        pc_dataset *build = NULL;
        if (head_is_dropped(head))
            continue;
        TRY(pack_file_dataset(preload->first, preload->cache, preload->first->name,
                              (pc_dataset_options){.tag = tag}, &build));
        status_t status = builds_check_whole(build);
        pc_dataset_free(build);
        TRY(status);
    }
    return ST_OK;
}

/* Does nothing unless that pack is its variant's first. */
static status_t load_variant(struct preload preload) {
    for (size_t i = 0; i < pack_set_count(preload.set); i++) {
        const struct pack_file *file = pack_set_file(preload.set, i);
        if (!is_same_variant(file, preload.first))
            continue;
        if (file < preload.first)
            return ST_OK;
        preload.identity = checksum_64(slice_of(&file->identity, sizeof file->identity), preload.identity);
    }
    TRY(pack_file_dataset(preload.first, preload.cache, preload.first->name, (pc_dataset_options){0},
                          &preload.dataset));
    status_t status = load_once(&preload);
    if (status == ST_OK)
        status = check_finished(&preload);
    pc_dataset_free(preload.dataset);
    return status;
}

static status_t load_set(pc_cache *cache, const struct pack_set *set, const struct reporter *reporter) {
    if (!pack_set_count(set))
        return ST_OK;
    char name[PC_PRIVATE_NAME_SIZE];
    TRY(pc_cache_private_name(cache, name));
    pc_dataset *marks;
    TRY(pc_dataset_new(
        cache, name,
        &(pc_dataset_options){.size = sizeof(pc_dataset_options), .config = "{}", .lease_timeout = 1e6},
        &marks));
    status_t status = ST_OK;
    for (size_t i = 0; i < pack_set_count(set) && status == ST_OK; i++)
        status = load_variant((struct preload){cache, reporter, set, pack_set_file(set, i), .marks = marks});
    pc_dataset_free(marks);
    return status;
}

status_t preload_packs(pc_cache *cache, const char *const *paths, size_t count,
                       const struct reporter *reporter) {
    SCOPED(pack_set_fini) struct pack_set set = {0};
    for (size_t i = 0; i < count; i++)
        TRY(pack_set_add(&set, paths[i]));
    TRY(pack_set_check_alike(&set, true));
    if (!pack_set_report_missing(&set, reporter))
        return fail(ST_MISS, "the packs lack a shard, so the command was not run");
    return load_set(cache, &set, reporter);
}
