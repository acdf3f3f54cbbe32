/* What the C tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/types.h>

/* proto/ has a fail() of its own. */
#undef fail
#include "files.h"

#define assert_ok(call) assert_int_equal((call), ST_OK)
#define assert_contains(text, part) assert_non_null(strstr((text), (part)))

struct path scratch_new(void);
void scratch_remove(const char *path);

/* The bytes of the hex block that follows `<!-- vector: NAME -->` in a page of docs/internals. */
struct buffer documented_vector(const char *page, const char *name);

/* Starts the daemon under test in `directory`, and waits until it listens. */
pid_t daemon_start(const char *directory);
/* Asserts a clean exit, which under a sanitizer also means no finding. */
void daemon_stop(pid_t pid);
