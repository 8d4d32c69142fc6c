/* Finds the host paths that a task asks for. */
#pragma once

#include "schema/config.h"
#include "schema/resolved.h"

/* Fills all of `resolved` that is not about tools. */
bool grants_resolve(struct arena *arena, const struct task *task, const struct config *config,
                    struct resolved *resolved, struct error *error);
/* Refuses a place for hutch's own output that is reached by a link in one of the `hostile` folders.
 * `path` may be NULL. */
bool grants_check_output(const struct strings *hostile, const char *option, const char *path,
                         struct error *error);
