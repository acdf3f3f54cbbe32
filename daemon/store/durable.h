/* File operations that survive power loss. Each acts inside `folder`, an open directory, so none can reach
 * whatever has taken that directory's place. */
#pragma once

#include "files.h"

/* A descriptor of a directory in `folder`, or -1 with errno set. */
int durable_open_folder(int folder, const char *name);

/* Syncs a file or a directory. */
MUST_CHECK status_t durable_sync(int folder, const char *name);

/* Renames, and syncs the folder. */
MUST_CHECK status_t durable_rename(int folder, const char *from, const char *to);

/* After a crash the file holds either its old contents or the new. */
MUST_CHECK status_t durable_replace(int folder, const char *name, struct slice contents);

/* Opens the folder for directory_next_name(). */
MUST_CHECK status_t durable_list(int folder, DIR **listing);

/* Removes a directory and what is in it, as far as possible. Files are emptied first: a client that still
 * holds a descriptor would otherwise pin their space. */
void durable_remove_tree(int folder, const char *name);
