/* systemd's socket activation and notification protocols, which are stable and need no library. */
#pragma once

#include <stdint.h>

/* The listening socket that systemd passed, or -1. */
int systemd_listener(void);

/* Sends a state such as "READY=1". Does nothing outside systemd. */
void systemd_notify(const char *state);

/* Feeds the watchdog, unless one write has taken longer than its period. systemd then restarts the daemon. */
void systemd_alive(uint64_t write_ms);
