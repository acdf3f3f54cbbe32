/* A recipe: what `build` was told, as the JSON that is stored for `rebuild`.
 *
 * {"directory": the working directory, "manifests": [...], "options": {"espeak": "en-us", ...},
 * "python_path": ...}
 *
 * "partial" is true if the dataset also has records that its manifests do not account for. */
#pragma once

#include <jansson.h>

#include "command.h"

/* Options that decide the records, and so belong to the recipe. */
#define RECIPE_OPTIONS \
    {"espeak", 0, "VOICE", "producer: phonemize the text with espeak-ng"}, \
        {"python", 0, "MODULE:FUNCTION", "producer: call this, with parameters named after columns"}, \
        {"exec", 0, "COMMAND", "producer: a line of text in, a line of integers out"}, \
        {"coqui", 0, "CONFIG", "producer: Coqui TTS, for the rows and values of its config.json"}, \
        {"part", 0, "PART", "with --coqui: only phonemes, pitch or energy"}, \
        {"adopt", 0, NULL, "with --coqui: trust its cache folders for what is missing"}, \
        {"symbols", 0, "FILE", "with --espeak: a list of symbols, or a Piper voice's JSON"}, \
        {"blank", 0, "SYMBOL", "with --espeak: put this around every symbol, as in --blank _"}, \
        {"bos", 0, "SYMBOL", "with --espeak: start with this, as in --bos ^"}, \
        {"eos", 0, "SYMBOL", "with --espeak: end with this, as in --eos '$'"}, \
        {"audio", 0, "PATTERN", "with --python: the `audio` path, as in 'wavs/{key}.wav'"}, \
        {"config", 0, "FILE", "JSON settings, for the config and the function's parameters"}, \
        {"columns", 0, "LIST", "the manifest's columns, as in key,speaker,text"}, \
        {"encoding", 0, "NAME", "the manifest's encoding, as in latin1"}, VALUE_OPTIONS

/* Options of one run. A recipe keeps them as defaults. */
#define RUN_OPTIONS \
    {"jobs", 'j', "N", "worker processes (default: all CPUs for --espeak, else 1)"}, \
        {"row-timeout", 0, "SECONDS", "when a producer counts as hung (default 30 for --espeak, else 300)"}, \
        {"skip-bad", 0, NULL, "succeed without the bad rows"}

/* Adds the invocation's options, and its arguments after the first as manifests, over those of `base`, which
 * may be NULL. */
MUST_CHECK status_t recipe_new(const struct invocation *invocation, const json_t *base, json_t **recipe);

/* The recipe's options, to be read with option_value() and its kin. It borrows from the recipe. */
void recipe_options(const json_t *recipe, struct invocation *options);

/* Also names the manifests of `earlier` that still exist, if the two have the same options. False if that
 * leaves out any. */
bool recipe_keep_manifests(json_t *recipe, const json_t *earlier);

/* The last two are what bash and zsh make of `<(command)`. */
static inline bool recipe_is_pipe(const char *manifest) {
    return strcmp(manifest, "-") == 0 || strcmp(manifest, "/dev/stdin") == 0 ||
           strncmp(manifest, "/dev/fd/", 8) == 0 || strncmp(manifest, "/proc/self/fd/", 14) == 0;
}

/* As a command that a shell would take. */
void recipe_format(const json_t *recipe, const char *name, struct buffer *out);
