/* A record's value as a Python object. */
#pragma once

#include <jansson.h>

#include "native.h"

/* Takes over the record, also on failure. */
PyObject *object_from_record(pc_record *record);

/* A list with None for each NULL. Each record that it takes over becomes NULL. */
PyObject *list_from_records(pc_record **records, size_t count);

PyObject *text_of_json(const json_t *json);
