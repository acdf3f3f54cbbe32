/* One handler for each operation of the protocol. */
#pragma once

#include "access.h"

#define X(constant, code, name) request_handler handle_##name;
OPERATIONS(X)
#undef X
