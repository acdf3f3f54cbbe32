/* What sets two variants of a name apart on purpose, as against an edit. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The field of a config that sets another corpus with the same keys apart. */
#define CORPUS_KEY "corpus"

/* Whether both have that field with one value, or neither has it. */
bool configs_agree_on(const json_t *config, const json_t *other, const char *field);

/* Whether the user has given both the same settings, version, tolerance and corpus. */
bool configs_are_one_experiment(const json_t *config, const json_t *other);
