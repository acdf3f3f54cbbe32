/* A recipe: what `build` was told, as the JSON that is stored for `rebuild`.
 *
 * {"directory": the working directory, "manifests": [...], "options": {"espeak": "en-us", ...},
 * "depends": [...], "python_path": ..., "espeak_data_path": ...}
 */
#pragma once

#include <jansson.h>

#include "builder.h"

/* Adds the request's options and manifests over those of `base`, which may be NULL. The caller releases the
 * recipe, even if this fails. */
MUST_CHECK status_t recipe_new(const struct build_request *request, const json_t *base, json_t **recipe);

/* They borrow from the recipe. */
struct recipe_options recipe_options(const json_t *recipe);

/* Of what decides the records, beside the manifests. */
uint64_t recipe_digest(const json_t *recipe);

/* The last two are what bash and zsh make of `<(command)`. */
static inline bool recipe_is_pipe(const char *manifest) {
    return strcmp(manifest, "-") == 0 || strcmp(manifest, "/dev/stdin") == 0 ||
           strncmp(manifest, "/dev/fd/", 8) == 0 || strncmp(manifest, "/proc/self/fd/", 14) == 0;
}

/* Whether any of its manifests is one. */
bool recipe_reads_pipe(const json_t *recipe);

/* What stands for a manifest in a tag, and an array of that for each of these. NULL without memory. */
json_t *recipe_manifest_name(const char *path);
json_t *recipe_manifest_names(const json_t *paths);
bool array_contains(const json_t *array, const json_t *item);
/* With escapes, so that it can be stored whatever its bytes are. */
json_t *printable_string(const char *text);

/* Fails with the reason why the entry has no recipe that this user may run. */
MUST_CHECK status_t recipe_refuse(const json_t *entry, const struct reporter *reporter);
/* Moves the process to a stored recipe's directory and environment. */
MUST_CHECK status_t recipe_enter(const json_t *recipe);

/* As a command that a shell would take. */
void recipe_format(const json_t *recipe, const char *name, struct buffer *out);
void recipe_append_word(struct buffer *out, const char *word);
