/* For _follow/migration.py. */
#pragma once

#include "native.h"

extern PyMethodDef migration_calls[];
