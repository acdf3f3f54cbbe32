/* For _follow/migration. */
#pragma once

#include "native.h"

extern PyMethodDef migration_calls[];
