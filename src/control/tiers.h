/* The selector: the lightest tier that can express a task and that its hostility permits. */
#pragma once

#include "schema/config.h"
#include "schema/manifest.h"
#include "schema/resolved.h"

enum tier { TIER_WASM, TIER_CONTAINER, TIER_GVISOR, TIER_MICROVM };
extern const char *const tier_names[];

struct escalation {
    enum tier to; /* from the one before it */
    const char *reason;
};

struct selection {
    enum tier tier;
    struct strings syscall_groups;
    struct LIST(struct escalation) escalations;
};

struct selection tier_select(struct arena *arena, const struct task *task,
                             const struct resolved *resolved, enum hostility least);

json_t *profile_to_json(const struct selection *selection);
json_t *escalation_to_json(const struct escalation *escalation);
