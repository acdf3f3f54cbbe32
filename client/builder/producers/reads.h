/* Sees which files the processes of an --exec command use, through the library in client/preload. */
#pragma once

#include <jansson.h>

#include "bytes.h"

/* The label of a path that is not UTF-8 is this and the path in hex. That of a listing ends with a slash. */
#define HEX_LABEL "$HEX/"
#define PROGRAM_LABEL "$PATH/"

/* What it means if an input is gone later. */
enum read_kind {
    READ_ASKED = 'a',   /* a change, since the command looks whether it is there */
    READ_OPENED = 'o',  /* that it cannot be checked */
    READ_LIBRARY = 'l', /* that this machine keeps its libraries elsewhere */
};

/* Sets the environment for this process's children. Gives the descriptor for reads_take(). */
MUST_CHECK status_t reads_begin(int *log);

/* What was used since the last call: {"inputs": {label: kind}, "written": {label: kind}}, for the caller to
 * release. It leaves out the system's files, and those that are gone again. NULL on failure. */
json_t *reads_take(int log);
