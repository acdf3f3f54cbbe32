/* `flush --everywhere`. */
#pragma once

#include "command.h"

MUST_CHECK status_t flush_everywhere(const struct invocation *invocation);
