#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->kind = kind;
    error->cause = 0;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error inner = *error;
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_set(error, inner.kind, "%s: %s", context, inner.message);
    error->cause = inner.cause;
}

const char *error_kind_name(enum error_kind kind)
{
    static const char *const names[] = {"invalid", "refused", "unavailable", "internal"};
    return names[kind];
}
