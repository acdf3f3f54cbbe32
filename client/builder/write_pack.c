/* A shard's records, from the daemon into a pack. */
#include <stdlib.h>

#include "json_fields.h"
#include "pack_builds.h"
#include "publisher.h"
#include "steps.h"
#include "text.h"

/* Their records are in memory together. */
enum { ROWS_AT_ONCE = 64 };

static status_t write_group(struct build *build, struct pack_writer *writer, struct row_group *group) {
    pc_bytes entries[ROWS_AT_ONCE];
    TRY(plan_load_group(&build->plan, group, true));
    status_t status = pc_get_entries(build->dataset, group->queries, group->count, entries);
    for (size_t i = 0; i < group->count; i++) {
        pc_bytes key = group->queries[i].key;
        if (status == ST_OK)
            status = entries[i].size
                         ? pack_writer_add(writer, slice_of(entries[i].data, entries[i].size))
                         : fail(ST_IO, "key %s was changed or dropped during the build; run it again",
                                QUOTE(slice_of(key.data, key.size)));
        free((void *)entries[i].data);
    }
    return status;
}

static status_t write_contents(struct build *build, struct pack_writer *writer, json_t *evidence) {
    TRY(pack_add_pieces(writer, build->dataset, evidence));
    SCOPED_GROUP group = {0};
    for (size_t next = 0; next < plan_count(&build->plan);) {
        for (group.count = 0; group.count < ROWS_AT_ONCE && next < plan_count(&build->plan); next++)
            if (plan_has_record(&build->plan, next))
                group.rows[group.count++] = (uint32_t)next;
        TRY(group.count ? write_group(build, writer, &group) : ST_OK);
    }
    return ST_OK;
}

/* All shards get the config that their files give, whichever variant each node has filled. */
static status_t describe(const struct build *build, pc_dataset **described) {
    if (build->producer.type->calls_function)
        return build_open_variant(build, pc_dataset_config(build->dataset), (pc_dataset_options){0},
                                  described);
    struct producer producer = build->producer;
    producer.says_lower_case = producer.needs_lower_case;
    SCOPED_MEMORY char *config = uses_config(&build->uses, &producer);
    return build_open_variant(build, config, (pc_dataset_options){0}, described);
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

static status_t shard_path(const struct shard *shard, const char *name, const char *output,
                           struct path *path) {
    if (path_has_suffix(output, ".pack")) {
        *path = path_format("%s", output);
        return ST_OK;
    }
    TRY(directory_create(output, 0777));
    SCOPED_BUFFER stem = {0};
    for (const char *c = name; *c && stem.size < 200; c++)
        buffer_printf(
            &stem, *c == '/' || *c == '%' || (uint8_t)*c <= ' ' || (*c == '.' && c == name) ? "%%%02X" : "%c",
            (uint8_t)*c);
    *path = path_format("%s/%s.%ju-of-%ju.pack", output, buffer_text(&stem), (uintmax_t)shard->index,
                        (uintmax_t)shard->count);
    return buffer_status(&stem);
}

status_t build_write_pack(struct build *build, const char *output) {
    struct path path;
    json_auto_t *evidence = NULL;
    SCOPED_DATASET *described = NULL;
    TRY(shard_path(&build->shard, pc_dataset_name(build->dataset), output, &path));
    TRY(publisher_own_evidence(build->cache, build->dataset, &evidence));
    TRY(keep_own_part(build, evidence));
    TRY(describe(build, &described));
    const struct value_options *values = &build->options.values;
    bool keeps_coded = values->compress || values->tolerance || pc_dataset_tolerance(build->dataset) > 0;
    struct pack_writer writer;
    status_t status = pack_writer_begin(&writer, path.text, pc_dataset_name(described),
                                        pc_dataset_config(described), evidence, &build->shard, keeps_coded);
    if (status == ST_OK)
        status = write_contents(build, &writer, evidence);
    TRY(pack_writer_end(&writer, status));
    reporter_say(build->reporter, "wrote %s", path.text);
    return ST_OK;
}
