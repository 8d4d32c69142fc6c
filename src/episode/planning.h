/* From a task to its plan: resolves it on this host, and makes every decision about it. */
#pragma once

#include "control/plan.h"
#include "tools/resolution_cache.h"

/* Nothing of the candidate's is run, and nothing is written. `cache` may be NULL. */
bool plan_make(struct arena *arena, const struct resolution_cache *cache, const struct task *task,
               const struct config *config, struct plan *plan, struct error *error);
