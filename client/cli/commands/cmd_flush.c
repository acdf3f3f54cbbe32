#include <math.h>
#include <unistd.h>

#include "builds.h"
#include "clock.h"
#include "command.h"
#include "daemon_view.h"
#include "flush_choice.h"
#include "identity.h"
#include "publisher.h"
#include "sharing.h"
#include "tally.h"
#include "terminal/console.h"
#include "text.h"
#include "variants.h"

static status_t flush_keys(const struct invocation *invocation) {
    SCOPED_DATASET *dataset = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    char **words = invocation->arguments + 1;
    size_t count = invocation->argument_count - 1;
    SCOPED_BUFFER room = {0};
    pc_bytes *keys = (pc_bytes *)buffer_extend(&room, count * (sizeof(pc_bytes) + sizeof(bool)));
    if (!keys)
        return fail_memory();
    bool *found = (bool *)(keys + count);
    for (size_t i = 0; i < count; i++)
        keys[i] = pc_text(words[i]);
    memset(found, 0, count * sizeof *found);
    TRY(pc_delete(dataset, keys, count, found));
    size_t dropped = 0;
    for (size_t i = 0; i < count; i++) {
        dropped += found[i];
        if (!found[i])
            console_say("key %s has no record", QUOTE_TEXT(words[i]));
    }
    console_say("dropped %s", tally_amount(dropped, "record").text);
    return ST_OK;
}

static bool has_filter(const struct invocation *invocation) {
    return option_given(invocation, "old") || option_given(invocation, "unused");
}

static status_t read_filter(const struct invocation *invocation, struct flush_filter *filter) {
    const char *age = option_value(invocation, "unused");
    *filter = (struct flush_filter){.address = argument_or_null(invocation, 0),
                                    .only_old = option_given(invocation, "old"),
                                    .used_before = INFINITY};
    if (option_given(invocation, "all") == (has_filter(invocation) || filter->address))
        return fail(ST_BAD_ARGUMENT, "give a dataset's name, --old or --unused; or else --all alone");
    if (has_filter(invocation) && invocation->argument_count > 1)
        return fail(ST_BAD_ARGUMENT, "--old and --unused drop whole variants, so give one name and no keys");
    if (age) {
        double seconds;
        if (!text_parse_duration(age, &seconds))
            return fail(ST_BAD_ARGUMENT, "--unused takes an age such as 90min, 12h, 30d or 4w, not %s",
                        QUOTE_TEXT(age));
        filter->used_before = (double)clock_ns(CLOCK_REALTIME) / 1e9 - seconds;
    }
    return ST_OK;
}

static struct formatted describe(const json_t *entry) {
    uint64_t records = field_number(entry, "records");
    double idle = fmax((double)clock_ns(CLOCK_REALTIME) / 1e9 - flush_last_use(entry), 0);
    return text_format("%s (%ju record%s, %s, last used %s ago)", view_address(entry).text,
                       (uintmax_t)records, plural(records), SIZE_TEXT(field_number(entry, "bytes")),
                       DURATION_TEXT(idle));
}

static bool asks_first(const struct invocation *invocation) {
    return invocation->argument_count == 0 && !option_given(invocation, "yes") && isatty(STDIN_FILENO);
}

static status_t confirm(const json_t *chosen) {
    size_t count = json_array_size(chosen);
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        console_say("%s", describe(json_array_get(chosen, i)).text);
        bytes += field_number(json_array_get(chosen, i), "bytes");
    }
    bool confirmed = count == 0 || console_confirm(FORMAT("Drop %zu dataset%s (%s), as far as you may?",
                                                          count, plural(count), SIZE_TEXT(bytes)));
    return confirmed ? ST_OK : fail(ST_INTERRUPTED, "nothing was dropped");
}

/* One request, in which the daemon chooses. NULL means all. */
static status_t drop_whole(pc_cache *cache, const char *address) {
    size_t dropped;
    TRY(pc_cache_ping(cache));
    TRY(pc_cache_flush(cache, address, &dropped));
    if (address && dropped == 0)
        return view_unknown(cache, address);
    console_say("dropped %s", tally_amount(dropped, "dataset").text);
    return ST_OK;
}

static status_t drop_each(pc_cache *cache, const json_t *chosen) {
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(chosen); i++) {
        const json_t *entry = json_array_get(chosen, i);
        struct formatted address = view_address(entry);
        size_t dropped = 0;
        status_t status = pc_cache_flush(cache, address.text, &dropped);
        if (status == ST_DENIED)
            console_say("left %s, which belongs to uid %ju", address.text,
                        (uintmax_t)field_number(entry, "owner"));
        else
            TRY(status);
        if (dropped)
            console_say("dropped %s", address.text);
        total += dropped;
    }
    console_say("dropped %s", tally_amount(total, "dataset").text);
    return ST_OK;
}

static status_t refuse(const json_t *entry) {
    return fail(ST_DENIED, "dataset %s: it belongs to uid %ju; ask that user or root",
                QUOTE_TEXT(view_address(entry).text), (uintmax_t)field_number(entry, "owner"));
}

static status_t dry_run_keys(const struct invocation *invocation, const json_t *status,
                             const json_t *chosen) {
    const json_t *entry = json_array_get(chosen, 0);
    if (json_array_size(chosen) != 1)
        return view_unknown(invocation->cache, invocation->arguments[0]);
    if (!flush_is_allowed(status, entry))
        return refuse(entry);
    for (size_t i = 1; i < invocation->argument_count; i++)
        console_print_line(FORMAT("would drop key %s of %s, if it has a record",
                                  QUOTE_TEXT(invocation->arguments[i]), view_address(entry).text));
    return ST_OK;
}

/* With `wants_each`, another user's variant is a failure, as it is in a flush by name alone. */
static status_t dry_run_datasets(const json_t *status, const json_t *chosen, bool wants_each) {
    const json_t *refused = NULL;
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(chosen); i++) {
        const json_t *entry = json_array_get(chosen, i);
        if (flush_is_allowed(status, entry)) {
            console_print_line(FORMAT("would drop %s", describe(entry).text));
            count++;
            bytes += field_number(entry, "bytes");
        } else {
            console_say("would leave %s, which belongs to uid %ju", view_address(entry).text,
                        (uintmax_t)field_number(entry, "owner"));
            refused = entry;
        }
    }
    console_say("would drop %s", tally_sized_amount(count, "dataset", bytes).text);
    return refused && wants_each ? refuse(refused) : ST_OK;
}

static status_t flush_chosen(const struct invocation *invocation, const struct flush_choice *choice) {
    bool is_dry = option_given(invocation, "dry-run");
    if (invocation->argument_count > 1)
        return dry_run_keys(invocation, choice->status, choice->chosen);
    for (size_t i = 0; invocation->argument_count && i < json_array_size(choice->kept); i++)
        console_say("%s %s", is_dry ? "would keep" : "keeping",
                    describe(json_array_get(choice->kept, i)).text);
    if (is_dry)
        return dry_run_datasets(choice->status, choice->chosen,
                                invocation->argument_count && !has_filter(invocation));
    if (asks_first(invocation))
        TRY(confirm(choice->chosen));
    return has_filter(invocation) ? drop_each(invocation->cache, choice->chosen)
                                  : drop_whole(invocation->cache, NULL);
}

static status_t flush_build(const struct invocation *invocation) {
    if (invocation->argument_count != 1 || has_filter(invocation) || option_given(invocation, "all"))
        return fail(ST_BAD_ARGUMENT, "--tag takes a dataset's name, and no keys, --all, --old or --unused");
    bool is_dry = option_given(invocation, "dry-run");
    bool everywhere = option_given(invocation, "everywhere");
    const char *tag = option_value(invocation, "tag");
    if (everywhere)
        TRY(command_check_remote(invocation));
    SCOPED_DATASET *dataset = NULL;
    uint64_t rows;
    TRY(view_build(invocation->cache, invocation->arguments[0], tag, &dataset));
    TRY(pc_dataset_count(dataset, &rows));
    if (!is_dry)
        TRY(builds_drop(dataset));
    if (!is_dry && everywhere)
        TRY(publisher_push_builds(invocation->cache, dataset));
    console_say("%s the build %s of %ju row%s%s; its records stay until a build with --prune",
                is_dry ? "would drop" : "dropped", QUOTE_TEXT(tag), (uintmax_t)rows, plural(rows),
                everywhere ? " everywhere" : "");
    return ST_OK;
}

static status_t retract_keys(const struct invocation *invocation, pc_key_list *removed) {
    bool is_dry = option_given(invocation, "dry-run");
    SCOPED_DATASET *dataset = NULL;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    for (size_t i = 1; i < invocation->argument_count; i++) {
        const char *key = invocation->arguments[i];
        bool found;
        TRY(pc_contains(dataset, &(pc_query){.key = pc_text(key)}, 1, &found));
        if (!found)
            console_say("key %s has no record", QUOTE_TEXT(key));
        else if (is_dry)
            console_print_line(FORMAT("would drop key %s everywhere", QUOTE_TEXT(key)));
        else
            TRY(pc_key_list_add(removed, pc_text(key)));
    }
    if (is_dry)
        return ST_OK;
    TRY(sharing_retract(dataset, removed, false));
    console_say("dropped %s%s", tally_amount(pc_key_list_count(removed), "record").text,
                pc_key_list_count(removed) ? " everywhere" : "");
    return ST_OK;
}

/* Before the first is touched. */
static status_t check_owner_of_all(pc_cache *cache, const char *address) {
    struct slice name;
    struct slice prefix;
    json_auto_t *entries = NULL;
    TRY(identity_split(slice_of_text(address), &name, &prefix));
    TRY(variants_describe(cache, FORMAT("%.*s", (int)name.size, name.data),
                          address + strlen(address) - prefix.size, true, &entries));
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (sharing_check_owner(json_array_get(entries, i)) != ST_OK)
            return fail(ST_DENIED, "dataset %s: %s", QUOTE_TEXT(address), failure_text());
    return ST_OK;
}

static status_t flush_from_remote(const struct invocation *invocation, const json_t *variant) {
    struct formatted address = view_address(variant);
    uint64_t records = field_number(variant, "records");
    struct formatted described =
        text_format("%s (%ju record%s, %s) from the remote", address.text, (uintmax_t)records,
                    plural(records), SIZE_TEXT(field_number(variant, "bytes")));
    if (option_given(invocation, "dry-run")) {
        console_print_line(FORMAT("would drop %s", described.text));
        return ST_OK;
    }
    SCOPED_DATASET *dataset = NULL;
    TRY(pc_dataset_new(invocation->cache, address.text, NULL, &dataset));
    TRY(sharing_flush(dataset));
    console_say("dropped %s", described.text);
    return ST_OK;
}

static status_t flush_everywhere(const struct invocation *invocation) {
    const char *name = argument_or_null(invocation, 0);
    if (!name || option_given(invocation, "all") || has_filter(invocation))
        return fail(ST_BAD_ARGUMENT,
                    "--everywhere takes a dataset's name, and none of --all, --old and --unused");
    TRY(command_check_remote(invocation));
    if (invocation->argument_count > 1) {
        pc_key_list *removed;
        TRY(pc_key_list_new(&removed));
        status_t status = retract_keys(invocation, removed);
        pc_key_list_free(removed);
        return status;
    }
    TRY(check_owner_of_all(invocation->cache, name));
    json_t *listed;
    TRY(sharing_list(invocation->cache, name, false, &listed));
    json_auto_t *variants = listed;
    size_t count = json_array_size(variants);
    for (size_t i = 0; i < count; i++)
        TRY(flush_from_remote(invocation, json_array_get(variants, i)));
    if (option_given(invocation, "dry-run"))
        return ST_OK;
    size_t own = 0;
    TRY(pc_cache_flush(invocation->cache, name, &own));
    if (own)
        console_say("dropped %zu dataset%s that only this node had", own, plural(own));
    return own + count ? ST_OK : view_unknown(invocation->cache, name);
}

static status_t run(struct invocation *invocation) {
    if (option_given(invocation, "tag"))
        return flush_build(invocation);
    if (option_given(invocation, "everywhere"))
        return flush_everywhere(invocation);
    struct flush_filter filter;
    TRY(read_filter(invocation, &filter));
    if (!option_given(invocation, "dry-run") && !has_filter(invocation) && !asks_first(invocation))
        return invocation->argument_count > 1 ? flush_keys(invocation)
                                              : drop_whole(invocation->cache, filter.address);
    struct flush_choice choice;
    status_t status = flush_choice_init(&choice, invocation->cache, &filter);
    if (status == ST_OK)
        status = flush_chosen(invocation, &choice);
    flush_choice_fini(&choice);
    return status;
}

const struct command command_flush = {
    .name = "flush",
    .usage = "NAME [KEY... | --tag TAG] [--everywhere] | [NAME] [--old] [--unused AGE] | --all",
    .summary = "Drop records, or whole datasets",
    .example = "flush lj/tokens LJ001-0001",
    .max_arguments = SIZE_MAX,
    .options =
        (const struct option_spec[]){
            {"all", 0, NULL, "drop every dataset that you may drop"},
            {"tag", 0, "TAG", "drop this build from the dataset's list of builds"},
            {"old", 0, NULL, "drop the variants that a later one has replaced"},
            {"unused", 0, "AGE", "drop the variants that were not used for this long, as in 30d"},
            {"everywhere", 0, NULL, "drop it from the remote too, for the whole team"},
            {"dry-run", 0, NULL, "list what would be dropped, and drop nothing"},
            {"yes", 'y', NULL, "do not ask first"},
            {0}},
    .run = run,
};
