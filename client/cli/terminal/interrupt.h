/* Ctrl-C. The process always ends by the signal itself, since only that stops a shell's loop. None of this
 * acts where SIGINT is ignored, as in a script's background job. */
#pragma once

#include <stdbool.h>

/* From now on a signal that ends the process first removes its unfinished output. */
void interrupt_init(void);

/* From now on Ctrl-C prints this on its way out. It has to last; NULL prints nothing. */
void interrupt_advise(const char *advice);

/* Until interrupt_allow(), Ctrl-C is only noted, so that work can be saved. A second one ends the process. */
void interrupt_defer(void);
bool interrupt_is_pending(void);
/* Ends the process if one was noted. */
void interrupt_allow(void);
