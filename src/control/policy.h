/* The decision on one request. It never depends on the order of the rules. */
#pragma once

#include "schema/policy.h"

/* Zero refuses. */
struct decision {
    bool allowed;
    bool forbidden;         /* a `forbid` matched, as against no `allow` */
    bool gave_up;           /* a pattern reached its limit, which counts against the request */
    enum fallback fallback; /* what else a refusal does */
};

/* By one policy alone, under which a tool with no rules is refused. `arguments` is an object. */
struct decision policy_decide(const struct policy *policy, const char *tool,
                              const json_t *arguments);
bool policy_names(const struct policy *policy, const char *tool);

/* The two policies of a run. */
struct policies {
    struct policy config, task;
    struct policy replaced; /* the task's earlier rules on `http`, whose hosts are still read */
};

/* For a tool that is on the manifest: each policy that names it must allow. */
struct decision policies_decide(const struct policies *policies, const char *tool,
                                const json_t *arguments);
bool policies_name(const struct policies *policies, const char *tool);

/* "allow", "forbid", or the name of the fallback. */
const char *decision_name(struct decision decision);
/* {"decision"}, and the "fallback_action" of a `forbid` where that is not the default. */
json_t *decision_to_json(struct decision decision);

/* Decides a request {"tool", "arguments"} by one policy. */
bool policy_check(const struct policy *policy, const struct document *document, json_t *request,
                  struct decision *decision, struct error *error);
