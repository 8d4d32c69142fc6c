/* Every decision about a task, made before anything is built. */
#pragma once

#include "control/manifest.h"
#include "control/tiers.h"

struct plan {
    const struct task *task;
    const struct config *config;
    struct resolved resolved;
    struct host_paths host;
    struct manifest manifest;
    struct selection selection;
};

/* Fills in the rest from `task`, `config` and `resolved`. */
void plan_derive(struct arena *arena, struct plan *plan);
json_t *plan_to_json(const struct plan *plan);
