/* One line per event on stderr, from any thread. Quote users' text with QUOTE() before it gets here. */
#pragma once

#include <syslog.h>

#include "status.h"

/* Chooses between timestamps and, where stderr is the journal, its priority prefixes. */
void log_init(void);

/* `priority` is LOG_ERR, LOG_WARNING or LOG_INFO. */
void log_line(int priority, const char *format, ...) PRINTF_LIKE(2, 3);
