/* The writers of files that other tools read. Each takes one array from each record. */
#pragma once

#include "bytes.h"
#include "phonocache.h"

struct arrays {
    /* Calls `visit` with every record's array, in the same order each time, until it fails. */
    status_t (*each)(struct arrays *arrays,
                     status_t (*visit)(void *context, struct slice key, const pc_array *array),
                     void *context);
};

/* What it writes appears whole or not at all. */
typedef status_t file_writer(struct arrays *arrays, const char *path);

/* Writes the .ark and the .scp, whichever of the two `path` names. */
file_writer kaldi_ark_write;
file_writer safetensors_write;
file_writer folder_write;
