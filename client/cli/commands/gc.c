#include <inttypes.h>

#include "command.h"
#include "sharing.h"
#include "terminal/console.h"
#include "text.h"

static status_t run(struct invocation *invocation) {
    TRY(command_check_remote(invocation));
    const char *age = option_given(invocation, "older-than") ? option_value(invocation, "older-than") : "7d";
    double seconds;
    if (!text_parse_duration(age, &seconds))
        return fail(ST_BAD_ARGUMENT, "--older-than takes an age such as 12h, 30d or 4w, not %s",
                    QUOTE_TEXT(age));
    bool is_dry = option_given(invocation, "dry-run");
    struct sweep_counts counts;
    TRY(sharing_collect(invocation->cache, seconds, is_dry, &counts));
    if (option_given(invocation, "json"))
        console_print_json(json_pack("{s:I, s:I, s:I}", "objects", (json_int_t)counts.objects, "bytes",
                                     (json_int_t)counts.bytes, "joined_shards",
                                     (json_int_t)counts.joined_shards));
    else
        console_print_line(FORMAT("%s %" PRIu64 " object%s (%s)%s", is_dry ? "would delete" : "deleted",
                                  counts.objects, plural(counts.objects), SIZE_TEXT(counts.bytes),
                                  counts.joined_shards
                                      ? FORMAT(", and repacked %" PRIu64 " small shard%s",
                                               counts.joined_shards, plural(counts.joined_shards))
                                      : ""));
    return ST_OK;
}

const struct command command_gc = {
    .name = "gc",
    .usage = "[--older-than AGE] [--dry-run]",
    .summary = "Delete from the remote what no job needs any more, and join small shards",
    .example = "gc --dry-run",
    .options =
        (const struct option_spec[]){
            {"older-than", 0, "AGE", "longer than any job or upload runs (default 7d)"},
            {"dry-run", 0, NULL, "count what would be deleted, and change nothing"},
            JSON_OPTION,
            {0}},
    .run = run,
};
