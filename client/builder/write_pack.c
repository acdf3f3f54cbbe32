/* A shard's records, from the daemon into a pack. */
#include <stdlib.h>

#include "bounds.h"
#include "build.h"
#include "json_fields.h"
#include "pack_builds.h"
#include "publisher.h"
#include "text.h"

enum { GROUP_SIZE = 64 };

static status_t write_group(struct build *build, struct pack_writer *writer, const size_t *rows,
                            size_t count) {
    uint8_t keys[GROUP_SIZE][MAX_KEY_SIZE];
    pc_query queries[GROUP_SIZE] = {0};
    pc_bytes entries[GROUP_SIZE];
    for (size_t i = 0; i < count; i++) {
        struct slice key;
        TRY(plan_load(&build->plan, rows[i], &key, NULL));
        slice_copy(keys[i], key);
        queries[i] = (pc_query){{keys[i], key.size}, &plan_row(&build->plan, rows[i])->source};
    }
    status_t status = pc_get_entries(build->dataset, queries, count, entries);
    for (size_t i = 0; i < count; i++) {
        if (status == ST_OK)
            status = entries[i].size
                         ? pack_writer_add(writer, slice_of(entries[i].data, entries[i].size))
                         : fail(ST_IO, "key %s was changed or dropped during the build; run it again",
                                QUOTE(slice_of(keys[i], queries[i].key.size)));
        free((void *)entries[i].data);
    }
    return status;
}

/* All shards get the config that their files give, whichever variant each node has filled. */
static status_t describe(const struct build *build, pc_dataset **described) {
    struct producer producer = build->producer;
    producer.says_lower_case = producer.needs_lower_case;
    char *config = producer.type->calls_function ? strdup(pc_dataset_config(build->dataset))
                                                 : uses_config(&build->uses, &producer);
    pc_dataset_options options = {.size = sizeof options, .config = config};
    status_t status = config
                          ? pc_dataset_new(build->cache, pc_dataset_name(build->dataset), &options, described)
                          : fail_memory();
    free(config);
    return status;
}

/* The pack has no records of other builds, nor of this one's other shards. */
static status_t keep_own_part(const struct build *build, json_t *evidence) {
    struct formatted index = text_format("%ju", (uintmax_t)build->shard.index);
    json_t *head = json_object_get(json_object_get(evidence, BUILDS_KEY), build->listing.tag);
    json_t *part = json_object_get(json_object_get(head, "parts"), index.text);
    if (!part) {
        json_object_del(evidence, BUILDS_KEY);
        return ST_OK;
    }
    return json_object_set_new(head, "parts", json_pack("{s:O}", index.text, part)) == 0 &&
                   json_object_set_new(evidence, BUILDS_KEY, json_pack("{s:O}", build->listing.tag, head)) ==
                       0
               ? ST_OK
               : fail_memory();
}

status_t build_write_pack(struct build *build, const char *path) {
    json_t *evidence;
    TRY(publisher_own_evidence(build->cache, build->dataset, &evidence));
    pc_dataset *described;
    if (keep_own_part(build, evidence) != ST_OK || describe(build, &described) != ST_OK) {
        json_decref(evidence);
        return ST_NO_MEMORY;
    }
    const struct value_options *values = &build->options.values;
    bool keeps_coded = values->compress || values->tolerance || pc_dataset_tolerance(build->dataset) > 0;
    struct pack_writer writer;
    status_t status = pack_writer_begin(&writer, path, pc_dataset_name(described),
                                        pc_dataset_config(described), evidence, &build->shard, keeps_coded);
    if (status == ST_OK)
        status = pack_add_pieces(&writer, build->dataset, evidence);
    json_decref(evidence);
    size_t rows[GROUP_SIZE];
    size_t count = 0;
    for (size_t row = 0, total = plan_count(&build->plan); row < total && status == ST_OK; row++) {
        if (plan_has_record(&build->plan, row))
            rows[count++] = row;
        if (count == GROUP_SIZE || (count && row + 1 == total)) {
            status = write_group(build, &writer, rows, count);
            count = 0;
        }
    }
    status = pack_writer_end(&writer, status);
    pc_dataset_free(described);
    return status;
}
