/* A policy: a list of PolicyRule, checked and compiled once. */
#pragma once

#include "schema/constraint.h"

enum { POLICY_MAX_RULES = 10000 };

enum effect { EFFECT_ALLOW, EFFECT_FORBID };
extern const char *const effect_names[];

/* From the mildest to the strictest. Each refuses. */
enum fallback { FALLBACK_ERROR, FALLBACK_NOTIFY, FALLBACK_TERMINATE };
extern const char *const fallback_names[];

struct rule {
    const char *tool;
    struct properties arguments;
    enum effect effect;
    enum fallback fallback;
};

/* Zero has no rules. */
struct policy LIST(struct rule);

field_reader read_policy; /* struct policy, added to */

/* exec, read, write, device, connect and http. */
bool tool_is_built_in(const char *tool);

/* A sentence for each place where a rule does not mean what it seems to. */
struct strings policy_warnings(struct arena *arena, const struct policy *policy);
