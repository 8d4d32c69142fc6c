/* How a program in each language is built and run. The operator's `languages` have these fields
 * under these names; docs/reference/judge.md explains them. */
#pragma once

#include "schema/config.h"

/* What a compiler needs for many programs, made once from nothing but this description. */
struct shared_work {
    struct strings command; /* what it leaves in its workspace is kept */
    const char *when;       /* it is of use only to a source that holds this text; NULL for any */
};

/* Words of a command may hold {shared} and {stack_kib}. */
struct language {
    const char *name, *file;
    struct strings build, command;
    struct strings check; /* of the syntax, where `command` would fail at once if this did */
    struct strings tools, build_tools;
    struct strings preload;
    bool preloads_the_usual; /* as a task's empty list does */
    struct shared_work shared;
    /* Texts on the standard error of a program that failed. They tell why it did. */
    struct strings out_of_memory, crashed;
    struct strings rejected; /* a checker's crash that comes of reading a malformed answer */
};

bool language_find(struct arena *arena, const struct config *config, const char *name,
                   const struct language **language, struct error *error);
/* `shared` may be NULL, and then the words that name it are left out. */
struct strings language_expand(struct arena *arena, const struct strings *words, const char *shared,
                               int64_t stack);
