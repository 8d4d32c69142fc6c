/* Finds a task's command and tools on this host, as the operator's shell would. It runs nothing,
 * and trusts nothing that a candidate could have written. */
#pragma once

#include "schema/config.h"
#include "tools/resolution_cache.h"

/* Fills `tools`, `program` and `program_file`. The grants, `home` and `protected` must be there
 * already. A host tool of the operator's brings `hutch-call`. `cache` may be NULL. */
bool tools_resolve(struct arena *arena, const struct resolution_cache *cache,
                   const struct task *task, const struct config *config, struct resolved *resolved,
                   struct error *error);

/* One program with its interpreter and libraries, and no toolchain: for hutch's own use of git or
 * of a runtime. `name` is an absolute path, or is looked for on PATH outside `distrusted`. */
bool program_resolve(struct arena *arena, const char *name, const struct strings *distrusted,
                     struct resolved_tool *tool, struct error *error);
