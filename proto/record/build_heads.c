#include "build_heads.h"

#include <inttypes.h>
#include <stdlib.h>

#include "checksum.h"
#include "clock.h"
#include "json_fields.h"

struct piece_name piece_name_read(const char *text) {
    struct piece_name name;
    char *end;
    name.digest = strtoull(text ? text : "", &end, 16);
    name.size = strtoull(end, &end, 10);
    name.first = strtoull(end, NULL, 16);
    return name;
}

json_t *piece_name_write(struct piece_name name) {
    return json_sprintf("%016" PRIx64 " %" PRIu64 " %016" PRIx64, name.digest, name.size, name.first);
}

uint64_t piece_digest(struct slice bytes) {
    return checksum_64(bytes, 0);
}

uint64_t head_sum(const json_t *head, const char *field) {
    uint64_t sum = 0;
    const char *index;
    json_t *part;
    json_object_foreach (json_object_get(head, "parts"), index, part)
        sum += field_number(part, field);
    return sum;
}

uint64_t head_lacking(const json_t *head) {
    uint64_t shards = larger(field_number(head, "shards"), 1);
    uint64_t ended = json_object_size(json_object_get(head, "parts")) - head_sum(head, "open");
    return shards - smaller(ended, shards);
}

uint64_t head_next_stamp(const json_t *head) {
    return larger(clock_wall_micros(), field_number(head, "stamp") + 1);
}

json_t *head_dropped(const json_t *head) {
    return json_pack("{s:b, s:I}", "is_dropped", true, "stamp", (json_int_t)head_next_stamp(head));
}

/* Shards that have yet to read all rows do not know their digest. */
static bool are_shards_of_one(const json_t *a, const json_t *b) {
    const json_t *ours = json_object_get(a, "rows");
    const json_t *theirs = json_object_get(b, "rows");
    return field_number(a, "shards") > 1 && field_number(a, "shards") == field_number(b, "shards") &&
           (!ours || !theirs || json_equal(ours, theirs));
}

static json_t *join(const json_t *ours, const json_t *theirs) {
    bool is_ours = ours && field_number(ours, "stamp") >= field_number(theirs, "stamp");
    json_t *joined = json_deep_copy(is_ours ? ours : theirs);
    json_auto_t *earlier = are_shards_of_one(ours, theirs) ? json_deep_copy(is_ours ? theirs : ours) : NULL;
    json_t *parts = json_object_get(joined, "parts");
    const char *index;
    json_t *part;
    int failed = earlier ? json_object_update_missing(joined, earlier) : 0;
    json_object_foreach (json_object_get(earlier, "parts"), index, part)
        if (field_number(part, "stamp") > field_number(json_object_get(parts, index), "stamp"))
            failed |= json_object_set(parts, index, part);
    if (!failed)
        return joined;
    json_decref(joined);
    return NULL;
}

/* Nodes may have the manifest at different paths. Their shards are one build, under the first tag. */
static const char *find_twin(json_t *heads, const char *tag, const json_t *head) {
    const char *other_tag;
    json_t *other;
    json_object_foreach (json_object_get(head, "rows") ? heads : NULL, other_tag, other)
        if (strcmp(other_tag, tag) < 0 && json_object_get(other, "rows") && are_shards_of_one(head, other) &&
            !json_object_get(head, "is_named") && !json_object_get(other, "is_named"))
            return other_tag;
    return NULL;
}

status_t heads_join(json_t *evidence, const json_t *other) {
    json_t *theirs = json_object_get(other, BUILDS_KEY);
    if (!json_is_object(evidence) || !json_object_size(theirs))
        return ST_OK;
    json_t *own = json_object_get(evidence, BUILDS_KEY);
    json_auto_t *heads = json_is_object(own) ? json_copy(own) : json_object();
    const char *tag;
    json_t *head;
    void *next;
    json_object_foreach (theirs, tag, head)
        if (json_object_set_new(heads, tag, join(json_object_get(heads, tag), head)) != 0)
            return fail_memory();
    json_object_foreach_safe(heads, next, tag, head) {
        const char *twin = find_twin(heads, tag, head);
        if (twin && json_object_set_new(heads, twin, join(json_object_get(heads, twin), head)) != 0)
            return fail_memory();
        if (twin)
            json_object_del(heads, tag);
    }
    return json_object_set(evidence, BUILDS_KEY, heads) == 0 ? ST_OK : fail_memory();
}

void heads_forget_before(json_t *evidence, uint64_t time) {
    json_t *heads = json_object_get(evidence, BUILDS_KEY);
    const char *tag;
    json_t *head;
    void *next;
    json_object_foreach_safe(heads, next, tag, head) {
        if (field_number(head, "stamp") < time)
            json_object_del(heads, tag);
    }
}

static void add_name(json_t **set, const json_t *name) {
    if (json_is_string(name))
        field_add(set, json_string_value(name), json_true());
}

static void add_names(json_t **set, const json_t *head) {
    const char *index;
    json_t *part;
    add_name(set, json_object_get(head, "inputs"));
    json_object_foreach (json_object_get(head, "parts"), index, part)
        for (size_t i = 0; i < json_array_size(json_object_get(part, "pieces")); i++)
            add_name(set, json_array_get(json_object_get(part, "pieces"), i));
}

json_t *heads_pieces(const json_t *evidence) {
    json_t *set = json_object();
    const char *tag;
    json_t *head;
    json_object_foreach (json_object_get(evidence, BUILDS_KEY), tag, head) {
        add_names(&set, head);
        add_names(&set, head_last_finished(head));
    }
    return set;
}
