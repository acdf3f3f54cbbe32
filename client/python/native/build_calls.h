/* The module's functions on a handle's builds. */
#pragma once

#include "native.h"

#include "builds.h"

extern PyMethodDef build_calls[];

definition_reader definitions_read;

/* Before a write. A handle that reads a variant by its settings goes back to the one with its own config. */
void dataset_turn_to_own(DatasetObject *self);
