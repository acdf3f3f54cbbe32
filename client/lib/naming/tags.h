/* The tags by which users name a variant's builds. */
#pragma once

#include <jansson.h>

#include "builds.h"

/* The better come later. Builds with different rows may have been given the same relative path. */
enum match { MATCH_NONE, MATCH_SEVERAL, MATCH_GIVEN, MATCH_EXACT };
/* The head that a tag names, which may also be the path of a build's one manifest. NULL if there is none. */
const char *heads_find_tag(const json_t *heads, const char *tag, enum match *match);
/* Appends the tags, for a message. */
void heads_describe(const json_t *heads, struct buffer *out);
