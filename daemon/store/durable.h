/* File operations that survive power loss. */
#pragma once

#include "files.h"

/* Syncs a file or a directory. */
MUST_CHECK status_t durable_sync(const char *path);

/* Renames within one directory, and syncs it. */
MUST_CHECK status_t durable_rename(const char *from, const char *to);

/* After a crash the file holds either its old contents or the new. */
MUST_CHECK status_t durable_replace(const char *path, struct slice contents);

/* Removes a directory and what is in it, as far as possible. Files are emptied first: a client that still
 * holds a descriptor would otherwise pin their space. */
void durable_remove_tree(const char *path);
