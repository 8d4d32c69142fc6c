/* The operator's secrets: where each value is kept and where it may go, never the value itself. */
#pragma once

#include "schema/json.h"

#define SECRET_PREFIX "secret:" /* how a task's `env` and the manifest name one */

/* A handle is this prefix and then random hexadecimal digits. */
#define HANDLE_PREFIX "hutch-handle-"
enum { HANDLE_DIGITS = 32, HANDLE_LENGTH = sizeof HANDLE_PREFIX - 1 + HANDLE_DIGITS };

struct secret {
    const char *name;
    const char *variable, *file; /* exactly one is set */
    struct strings sinks;
};
struct secrets LIST(struct secret);

field_reader read_secrets; /* struct secrets, from {name: {"env" or "file", "allowed_sinks"}} */

const struct secret *secrets_find(const struct secrets *secrets, const char *name);
