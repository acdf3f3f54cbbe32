#include "flush_everywhere.h"

#include "daemon_view.h"
#include "identity.h"
#include "sharing.h"
#include "terminal/console.h"
#include "variants.h"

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

static status_t flush_keys(const struct invocation *invocation) {
    pc_dataset *dataset;
    TRY(view_dataset(invocation->cache, invocation->arguments[0], &dataset));
    pc_key_list *removed;
    status_t status = pc_key_list_new(&removed);
    for (size_t i = 1; i < invocation->argument_count && status == ST_OK; i++)
        status = drop_key(invocation, dataset, invocation->arguments[i], removed);
    if (status == ST_OK && !option_given(invocation, "dry-run") &&
        (status = sharing_retract(dataset, removed, false)) == ST_OK)
        console_say("dropped %zu record%s everywhere", pc_key_list_count(removed),
                    plural(pc_key_list_count(removed)));
    pc_key_list_free(removed);
    pc_dataset_free(dataset);
    return status;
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
    TRY(check_owner_of_all(invocation->cache, name));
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
