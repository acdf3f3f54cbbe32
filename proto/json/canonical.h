/* Canonical JSON: the one spelling of a config, whoever wrote it. See docs/internals/storage.md. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* The config of a dataset that was given none. */
#define NO_CONFIG "null"

/* Parses any JSON value within the config limits. The caller releases `*value`. */
MUST_CHECK status_t canonical_parse(struct slice json, json_t **value);

/* Appends `value` with sorted keys and no spaces. To print it, use text_append_printable(). */
void canonical_append(struct buffer *out, const json_t *value);
void canonical_append_string(struct buffer *out, struct slice text);

/* canonical_append(), within the limit on a config's size. */
MUST_CHECK status_t canonical_write(const json_t *value, struct buffer *out);
/* canonical_parse(), then canonical_write(). */
MUST_CHECK status_t canonical_rewrite(struct slice json, struct buffer *out);
