/* A temporary file without a name, in $TMPDIR or on a disk. */
#pragma once

#include <stdio.h>

#include "status.h"

MUST_CHECK status_t scratch_file_new(FILE **file);
