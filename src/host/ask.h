/* Runs one of the host's own programs, outside any cell, for what it prints. */
#pragma once

#include "base/text.h"

struct answer {
    int exit_code; /* or 128 plus the signal */
    struct bytes output;
    const char *complaint; /* its standard error */
};

/* The first word of `command` is a path. */
bool program_ask(struct arena *arena, const struct strings *command, struct bytes input,
                 struct answer *answer, struct error *error);
