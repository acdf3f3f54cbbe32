/* How every layer reports failure: a status code, and a message kept per thread. */
#pragma once

/* The numbers travel in replies and equal the public PC_* codes, so they never change. */
#define STATUS_CODES(X) \
    X(OK, 0) \
    X(MISS, 1) \
    X(BAD_ARGUMENT, 2) \
    X(BAD_VALUE, 3) \
    X(CORRUPT, 4) \
    X(UNAVAILABLE, 5) \
    X(FULL, 6) \
    X(DENIED, 7) \
    X(AMBIGUOUS, 8) \
    X(BUSY, 9) \
    X(NO_DATASET, 10) \
    X(PROTOCOL, 11) \
    X(UNSUPPORTED, 12) \
    X(IO, 13) \
    X(NO_MEMORY, 14) \
    X(INTERRUPTED, 15) \
    X(STALE, 16)

enum {
#define X(name, code) ST_##name = (code),
    STATUS_CODES(X)
#undef X
};

typedef int status_t;

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum { FAILURE_TEXT_SIZE = 2048 };

/* Sets this thread's message. The arguments may include failure_text(), to add context to it. */
void failure_set(const char *format, ...) PRINTF_LIKE(1, 2);
const char *failure_text(void);

/* Puts "subject: " before the message, and remembers what stood there as its cause. */
void failure_blame(const char *subject);
/* The message without the last subject that was put before it. */
const char *failure_cause(void);

/* Sets the message and gives `code`. A macro, so that static analysis sees which code comes back. */
#define fail(code, ...) (failure_set(__VA_ARGS__), (status_t)(code))
#define fail_memory() fail(ST_NO_MEMORY, "out of memory")

/* As fail(), with the text of errno appended and the code derived from it. */
#define fail_errno(...) status_failed(failure_set_errno(__VA_ARGS__))
status_t failure_set_errno(const char *format, ...) PRINTF_LIKE(1, 2);

static inline status_t status_failed(status_t code) {
    return code == ST_OK ? ST_IO : code;
}

/* A result that crosses threads, or has to outlive later calls. */
struct failure {
    status_t code;
    char text[FAILURE_TEXT_SIZE];
};

void failure_save(struct failure *saved, status_t code);
status_t failure_restore(const struct failure *saved);

/* Returns from the calling function if `call` fails. Whatever it holds by then has to be scoped, as
 * SCOPED_BUFFER is. */
#define TRY(call) \
    do { \
        status_t tried = (call); \
        if (tried != ST_OK) \
            return tried; \
    } while (0)
