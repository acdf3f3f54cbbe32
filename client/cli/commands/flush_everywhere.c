#include "flush_everywhere.h"

#include "daemon_view.h"
#include "sharing.h"
#include "terminal/console.h"

static status_t drop_key(const struct invocation *invocation, pc_dataset *dataset, const char *key,
                         pc_key_list *removed) {
    pc_query query = {.key = pc_text(key)};
    bool found;
    TRY(pc_contains(dataset, &query, 1, &found));
    if (!found)
        console_say("key %s has no record", QUOTE_TEXT(key));
    else if (option_given(invocation, "dry-run"))
        console_print_line(FORMAT("would drop key %s everywhere", QUOTE_TEXT(key)));
    return found && !option_given(invocation, "dry-run") ? pc_key_list_add(removed, query.key) : ST_OK;
}

static status_t drop_keys(const struct invocation *invocation, pc_dataset *dataset, pc_key_list *none,
                          pc_key_list *removed) {
    for (size_t i = 1; i < invocation->argument_count; i++)
        TRY(drop_key(invocation, dataset, invocation->arguments[i], removed));
    if (option_given(invocation, "dry-run"))
        return ST_OK;
    TRY(sharing_push(dataset, &(struct push){.keys = none, .removed = removed}));
    size_t count = pc_key_list_count(removed);
    for (size_t i = 0; i < count; i++) {
        pc_bytes key = pc_key_list_at(removed, i);
        TRY(pc_delete(dataset, &key, 1, NULL));
    }
    console_say("dropped %zu record%s everywhere", count, plural(count));
    return ST_OK;
}

static status_t flush_keys(const struct invocation *invocation) {
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    pc_key_list *none = NULL;
    pc_key_list *removed = NULL;
    status_t status = pc_key_list_new(&none);
    if (status == ST_OK && (status = pc_key_list_new(&removed)) == ST_OK)
        status = drop_keys(invocation, dataset, none, removed);
    pc_key_list_free(none);
    pc_key_list_free(removed);
    pc_dataset_free(dataset);
    return status;
}

static status_t flush_variant(const struct invocation *invocation, const json_t *variant) {
    struct formatted address = view_address(variant);
    uint64_t records = field_number(variant, "records");
    struct formatted described =
        text_format("%s (%ju record%s, %s) from the remote", address.text, (uintmax_t)records,
                    plural(records), SIZE_TEXT(field_number(variant, "bytes")));
    if (option_given(invocation, "dry-run")) {
        console_print_line(FORMAT("would drop %s", described.text));
        return ST_OK;
    }
    pc_dataset *dataset;
    TRY(pc_dataset_new(invocation->cache, address.text, NULL, &dataset));
    status_t status = sharing_flush(dataset);
    pc_dataset_free(dataset);
    if (status == ST_OK)
        console_say("dropped %s", described.text);
    return status;
}

status_t flush_everywhere(const struct invocation *invocation) {
    const char *name = argument_or_null(invocation, 0);
    if (!name || option_given(invocation, "all") || option_given(invocation, "old") ||
        option_given(invocation, "unused"))
        return fail(ST_BAD_ARGUMENT,
                    "--everywhere takes a dataset's name, and none of --all, --old and --unused");
    TRY(command_check_remote(invocation));
    if (invocation->argument_count > 1)
        return flush_keys(invocation);
    json_t *variants;
    TRY(sharing_list(invocation->cache, name, false, &variants));
    size_t count = json_array_size(variants);
    status_t status = ST_OK;
    for (size_t i = 0; i < count && status == ST_OK; i++)
        status = flush_variant(invocation, json_array_get(variants, i));
    json_decref(variants);
    size_t own = 0;
    if (status != ST_OK || option_given(invocation, "dry-run"))
        return status;
    TRY(pc_cache_flush(invocation->cache, name, &own));
    if (own)
        console_say("dropped %zu dataset%s that only this node had", own, plural(own));
    return own + count ? ST_OK : view_unknown(invocation->cache, name);
}
