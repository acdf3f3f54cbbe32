/* The daemon's directory: its lock, which admits one daemon, and its format. */
#pragma once

#include "files.h"

struct data_directory {
    struct path root;
    struct path variants;
    int lock;
};

/* Creates the directory if need be, and locks it. ST_BUSY if another daemon has it. */
MUST_CHECK status_t data_directory_init(struct data_directory *directory, const char *path);
void data_directory_fini(struct data_directory *directory);

/* Never waits for the disk. */
bool data_directory_removed(const struct data_directory *directory);
