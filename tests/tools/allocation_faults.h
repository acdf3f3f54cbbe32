/* Replaces malloc() and its kin for a whole process, its libraries included, so that one of them can fail.
 *
 * A test that links it uses the functions below. Under LD_PRELOAD these variables steer it:
 *
 *   FAIL_ALLOCATION  which allocation fails
 *   FAILED_MARK      a file that gets the backtrace of that one
 *   LEFTOVERS        a file that gets the numbers of live blocks and open descriptors at exit */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(default)

/* The `nth` allocation from now fails, counting from 1, or with 0 none. If `lasting`, so do all after it. */
void allocations_fail(long nth, bool lasting);
bool allocations_have_failed(void);
/* Blocks allocated less blocks freed. Under AddressSanitizer, which has a strdup() of its own, it is wrong.
 */
long allocations_live(void);

#pragma GCC visibility pop
