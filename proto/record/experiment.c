#include "experiment.h"

#include "tolerance.h"

bool configs_agree_on(const json_t *config, const json_t *other, const char *field) {
    const json_t *a = json_object_get(config, field);
    return a ? json_equal(a, json_object_get(other, field)) : !json_object_get(other, field);
}

bool configs_are_one_experiment(const json_t *config, const json_t *other) {
    static const char *const settings[] = {"config", "version", "settings", TOLERANCE_KEY, CORPUS_KEY};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (!configs_agree_on(config, other, settings[i]))
            return false;
    return true;
}
