#include "job.h"

#include <stdlib.h>
#include <unistd.h>

#include "dataset.h"

struct opening {
    uint64_t name; /* a digest, with the cache's socket */
    uint64_t since, horizon, has_warned;
    uint64_t chooser, choice; /* a process and a fingerprint; their name has a tag and settings too */
};

struct seen_input {
    uint64_t input, until;
};

/* Under the process lock. */
static struct buffer openings;
static struct seen_input *seen_inputs;
static size_t seen_count, seen_room;

static _Atomic(definition_reader *) reads_definitions;

void job_set_definition_reader(definition_reader *reader) {
    reads_definitions = reader;
}

definition_reader *job_definition_reader(void) {
    return reads_definitions;
}

/* Files get their times from a clock that moves every few milliseconds. */
uint64_t job_settle_clock(void) {
    uint64_t now = clock_ns(CLOCK_REALTIME) / 1000;
    uint64_t coarse;
    for (unsigned tries = 0; (coarse = clock_ns(CLOCK_REALTIME_COARSE) / 1000) <= now && tries < 100; tries++)
        nanosleep(&(struct timespec){.tv_nsec = 250000}, NULL);
    return coarse;
}

static struct opening *find(uint64_t name) {
    for (size_t at = 0; at < openings.size; at += sizeof(struct opening))
        if (((struct opening *)(openings.data + at))->name == name)
            return (struct opening *)(openings.data + at);
    return NULL;
}

/* Gives it as it was before the `change`, whose fields count if they are larger. */
static struct opening open_name(const pc_cache *cache, const char *name, struct opening change) {
    uint64_t digest = checksum_64(slice_of_text(name), checksum_64(slice_of_text(pc_cache_socket(cache)), 0));
    process_lock();
    bool is_new = !find(digest);
    process_unlock();
    uint64_t now = is_new ? job_settle_clock() : 0;
    struct opening before = {.name = digest, .since = now, .horizon = now};
    process_lock();
    if (!find(digest))
        buffer_append(&openings, &before, sizeof before);
    struct opening *found = find(digest);
    if (found) {
        before = *found;
        found->horizon = larger(found->horizon, change.horizon);
        found->has_warned |= change.has_warned;
    }
    process_unlock();
    return before;
}

uint64_t job_since(pc_dataset *dataset) {
    if (!dataset->builds.since)
        dataset->builds.since = open_name(dataset->cache, dataset->name, (struct opening){0}).since;
    return dataset->builds.since;
}

uint64_t job_horizon(pc_dataset *dataset) {
    return dataset->builds.is_ignored || dataset->builds.since == UINT64_MAX
               ? UINT64_MAX
               : open_name(dataset->cache, dataset->name, (struct opening){0}).horizon;
}

bool job_may_warn(pc_dataset *dataset) {
    return dataset->builds.since != UINT64_MAX &&
           !open_name(dataset->cache, dataset->name, (struct opening){.has_warned = true}).has_warned;
}

void job_note_build(pc_cache *cache, const char *name) {
    open_name(cache, name, (struct opening){.horizon = clock_wall_micros()});
}

static uint64_t name_choice(const pc_dataset *dataset, const char *asked) {
    const char *parts[] = {pc_cache_socket(dataset->cache), dataset->name,
                           dataset->options.tag ? dataset->options.tag : "", asked};
    uint64_t digest = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digest = checksum_64(slice_of_text(parts[i]), digest);
    return digest;
}

void job_note_choice(const pc_dataset *dataset, const char *asked, const char *fingerprint) {
    struct opening choice = {name_choice(dataset, asked), .chooser = (uint64_t)getpid(),
                             .choice = strtoull(fingerprint, NULL, 16)};
    process_lock();
    struct opening *found = find(choice.name);
    if (!found)
        buffer_append(&openings, &choice, sizeof choice);
    else if (found->chooser == choice.chooser || !found->choice)
        *found = choice;
    process_unlock();
}

uint64_t job_parents_choice(const pc_dataset *dataset, const char *asked) {
    process_lock();
    const struct opening *found = find(name_choice(dataset, asked));
    uint64_t choice = found && found->chooser != (uint64_t)getpid() ? found->choice : 0;
    process_unlock();
    return choice;
}

void job_forget_choices(void) {
    process_lock();
    for (size_t at = 0; at < openings.size; at += sizeof(struct opening))
        ((struct opening *)(openings.data + at))->choice = 0;
    process_unlock();
}

void job_save(struct buffer *out) {
    process_lock();
    buffer_append(out, openings.data, openings.size);
    process_unlock();
}

status_t job_restore(struct slice saved) {
    process_lock();
    for (struct opening each; saved.size >= sizeof each; saved = slice_after(saved, sizeof each)) {
        memcpy(&each, saved.data, sizeof each);
        struct opening *own = find(each.name);
        if (own)
            *own = each;
        else
            buffer_append(&openings, &each, sizeof each);
    }
    status_t status = buffer_status(&openings);
    process_unlock();
    return status;
}

static struct seen_input *slot_of(struct seen_input *table, size_t room, uint64_t input) {
    size_t at = input & (room - 1);
    while (table[at].until && table[at].input != input)
        at = (at + 1) & (room - 1);
    return &table[at];
}

static bool make_room(void) {
    if (seen_count < seen_room / 2)
        return true;
    size_t room = larger(seen_room * 4, 256);
    struct seen_input *table = calloc(room, sizeof *table);
    if (!table)
        return false;
    for (size_t i = 0; i < seen_room; i++)
        if (seen_inputs[i].until)
            *slot_of(table, room, seen_inputs[i].input) = seen_inputs[i];
    free(seen_inputs);
    seen_inputs = table;
    seen_room = room;
    return true;
}

void job_remember(uint64_t input, uint64_t until) {
    process_lock();
    struct seen_input *slot = make_room() ? slot_of(seen_inputs, seen_room, input) : NULL;
    if (slot) {
        seen_count += !slot->until;
        *slot = (struct seen_input){input, larger(slot->until, until)};
    }
    process_unlock();
}

bool job_has_seen(uint64_t input, uint64_t since) {
    process_lock();
    bool has_seen = seen_room && slot_of(seen_inputs, seen_room, input)->until >= since;
    process_unlock();
    return has_seen;
}
