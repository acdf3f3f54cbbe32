/* The file behind --config. */
#pragma once

#include <jansson.h>

#include "status.h"

/* Gives a JSON object, for the caller to release. */
MUST_CHECK status_t settings_file_read(const char *path, json_t **settings);
