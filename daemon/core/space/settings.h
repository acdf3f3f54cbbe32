/* What `phonocache config` sets. A flag of the daemon overrides what is stored, and that the default. */
#pragma once

#include <jansson.h>

#include "data_directory.h"

enum setting { SETTING_MAX_SIZE, SETTING_MIN_FREE, SETTING_EVICT_AFTER, SETTING_COUNT };

/* Starts zeroed. Values are bytes or seconds. */
struct setting_values {
    bool is_set[SETTING_COUNT];
    uint64_t value[SETTING_COUNT];
};

struct settings {
    struct setting_values flags, stored;
    uint64_t defaults[SETTING_COUNT];
};

#define SETTING_NONE "none"

MUST_CHECK status_t settings_find(const char *name, enum setting *setting);
/* The message goes on from the setting's name. */
MUST_CHECK status_t settings_parse(struct setting_values *values, enum setting setting, const char *text);
/* Also refuses a size so small that it is most likely a slip. */
MUST_CHECK status_t settings_parse_strictly(struct setting_values *values, enum setting setting,
                                            const char *text);

/* These two wait for the disk. `text` has been parsed, or is SETTING_NONE. */
MUST_CHECK status_t settings_load(struct settings *settings, const struct data_directory *directory);
MUST_CHECK status_t settings_store(struct data_directory *directory, enum setting setting, const char *text);

static inline uint64_t settings_get(const struct settings *settings, enum setting setting) {
    if (settings->flags.is_set[setting])
        return settings->flags.value[setting];
    return settings->stored.is_set[setting] ? settings->stored.value[setting] : settings->defaults[setting];
}

/* For the status. NULL without memory. */
json_t *settings_status(const struct settings *settings);
