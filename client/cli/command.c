#include "command.h"

#include <sys/stat.h>

#include "files.h"
#include "sharing.h"
#include "text.h"

const char *option_value(const struct invocation *invocation, const char *name) {
    for (size_t i = 0; i < invocation->option_count; i++)
        if (strcmp(invocation->options[i]->name, name) == 0)
            return invocation->values[i];
    return NULL;
}

void option_append_values(const struct invocation *invocation, const char *name, struct buffer *values) {
    for (const struct given_option *given = invocation->given; given->spec; given++)
        if (strcmp(given->spec->name, name) == 0)
            buffer_append(values, (const void *)&given->value, sizeof given->value);
}

status_t argument_check_name(const struct invocation *invocation) {
    const char *name = invocation->arguments[0];
    const char *next = invocation->arguments[1];
    /* A dataset may well be called `text`, beside a file of that name. */
    bool is_alike = name[0] == '/' || strncmp(name, "./", 2) == 0 ||
                    (*path_suffix(name) && path_has_suffix(next, path_suffix(name)));
    struct stat found;
    if (is_alike && stat(name, &found) == 0 && S_ISREG(found.st_mode))
        return fail(ST_BAD_ARGUMENT, "%s is a file, where the dataset's name belongs; put a name before it",
                    QUOTE_TEXT(name));
    return ST_OK;
}

status_t command_check_remote(const struct invocation *invocation) {
    if (!pc_cache_remote(invocation->cache))
        return fail(ST_BAD_ARGUMENT, "no remote is set; give --remote, or set PHONOCACHE_REMOTE");
    sharing_require(invocation->cache);
    return ST_OK;
}
