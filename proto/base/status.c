#include "status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[FAILURE_TEXT_SIZE];
static _Thread_local size_t cause_at;

static void set_message(const char *format, va_list arguments) {
    char text[FAILURE_TEXT_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    memcpy(message, text, strlen(text) + 1);
    cause_at = 0;
}

void failure_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
}

status_t failure_set_errno(const char *format, ...) {
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
    char reason[128];
    failure_set("%s: %s", message, strerror_r(cause, reason, sizeof reason));
    errno = cause;
    switch (cause) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return ST_FULL;
    case ENOMEM:
        return ST_NO_MEMORY;
    case EACCES:
    case EPERM:
        return ST_DENIED;
    default:
        return ST_IO;
    }
}

const char *failure_text(void) {
    return message;
}

void failure_blame(const char *subject) {
    failure_set("%s: %s", subject, message);
    cause_at = strnlen(message, strlen(subject) + 2);
}

const char *failure_cause(void) {
    return message + cause_at;
}

void failure_save(struct failure *saved, status_t code) {
    saved->code = code;
    snprintf(saved->text, sizeof saved->text, "%s", code == ST_OK ? "" : message);
}

status_t failure_restore(const struct failure *saved) {
    return saved->code == ST_OK ? ST_OK : fail(saved->code, "%s", saved->text);
}
