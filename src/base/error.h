/* A failure on its way up to whoever can report it. Functions that can fail return false and fill
 * one of these; nothing below cli/ prints or exits. */
#pragma once

#include <stdbool.h>

enum error_kind {
    ERROR_INVALID,     /* the input is malformed */
    ERROR_REFUSED,     /* it is well formed, and not allowed */
    ERROR_UNAVAILABLE, /* this host or build cannot enforce it */
    ERROR_INTERNAL,    /* hutch failed */
};

struct error {
    enum error_kind kind;
    int cause;          /* the errno, where a harness could act on it; otherwise 0 */
    char message[1024]; /* may quote a task: pass it through text_printable() on the way out */
};

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void error_set(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);
const char *error_kind_name(enum error_kind kind);

/* Each is false, so that `return fail(...)` ends a function. Formats may use %m. */
#define fail(error, kind, ...) (error_set(error, kind, __VA_ARGS__), false)
#define fail_errno(error, format, ...) fail(error, ERROR_INTERNAL, format ": %m", ##__VA_ARGS__)
#define fail_because(error, number, ...)                                                           \
    (error_set(error, ERROR_INVALID, __VA_ARGS__), (error)->cause = (number), false)
#define fail_within(error, ...) (error_prefix(error, __VA_ARGS__), false)
