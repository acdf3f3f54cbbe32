/* systemd's socket activation and notification protocols, which are stable and need no library. */
#pragma once

/* The listening socket that systemd passed, or -1. */
int systemd_listener(void);

/* Sends a state such as "READY=1". Does nothing outside systemd. */
void systemd_notify(const char *state);
