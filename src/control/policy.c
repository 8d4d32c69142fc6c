#include "control/policy.h"

#include "control/match.h"

static enum fallback stricter(enum fallback a, enum fallback b)
{
    return a > b ? a : b;
}

static bool arguments_hold(const struct rule *rule, const json_t *arguments, struct effort *effort)
{
    list_each (argument, &rule->arguments) {
        const json_t *value = json_object_get(arguments, argument->name);
        if (!value && rule->effect == EFFECT_ALLOW)
            return false;
        if (!constraint_holds(argument->constraint, value ?: json_null(), effort))
            return false;
    }
    return true;
}

/* Each rule has an effort of its own, so that no rule's answer depends on those before it. */
static bool rule_matches(const struct rule *rule, const json_t *arguments, bool *gave_up)
{
    struct effort effort = FRESH_EFFORT;
    bool holds = arguments_hold(rule, arguments, &effort);
    *gave_up |= effort.gave_up;
    return effort.gave_up ? rule->effect == EFFECT_FORBID : holds;
}

struct decision policy_decide(const struct policy *policy, const char *tool,
                              const json_t *arguments)
{
    bool allowed = false, forbidden = false, gave_up = false;
    enum fallback of_all = FALLBACK_ERROR, of_forbids = FALLBACK_ERROR;
    list_each (rule, policy) {
        if (!text_equal(rule->tool, tool))
            continue;
        of_all = stricter(of_all, rule->fallback);
        if (rule->effect == EFFECT_ALLOW) {
            allowed = allowed || rule_matches(rule, arguments, &gave_up);
        } else if (rule_matches(rule, arguments, &gave_up)) {
            forbidden = true;
            of_forbids = stricter(of_forbids, rule->fallback);
        }
    }
    if (allowed && !forbidden)
        return (struct decision){.allowed = true};
    return (struct decision){
        .forbidden = forbidden, .gave_up = gave_up, .fallback = forbidden ? of_forbids : of_all};
}

bool policy_names(const struct policy *policy, const char *tool)
{
    list_each (rule, policy)
        if (text_equal(rule->tool, tool))
            return true;
    return false;
}

static struct decision decide_in_run(const struct policy *policy, const char *tool,
                                     const json_t *arguments)
{
    return policy_names(policy, tool) ? policy_decide(policy, tool, arguments)
                                      : (struct decision){.allowed = true};
}

struct decision policies_decide(const struct policies *policies, const char *tool,
                                const json_t *arguments)
{
    struct decision config = decide_in_run(&policies->config, tool, arguments);
    struct decision task = decide_in_run(&policies->task, tool, arguments);
    return (struct decision){
        .allowed = config.allowed && task.allowed,
        .forbidden = config.forbidden || task.forbidden,
        .gave_up = config.gave_up || task.gave_up,
        .fallback = stricter(config.fallback, task.fallback),
    };
}

bool policies_name(const struct policies *policies, const char *tool)
{
    return policy_names(&policies->config, tool) || policy_names(&policies->task, tool);
}

const char *decision_name(struct decision decision)
{
    if (decision.allowed)
        return effect_names[EFFECT_ALLOW];
    return decision.forbidden ? effect_names[EFFECT_FORBID] : fallback_names[decision.fallback];
}

json_t *decision_to_json(struct decision decision)
{
    bool does_more = decision.forbidden && decision.fallback != FALLBACK_ERROR;
    return json_pack("{ss ss*}", "decision", decision_name(decision), "fallback_action",
                     does_more ? fallback_names[decision.fallback] : NULL);
}

bool policy_check(const struct policy *policy, const struct document *document, json_t *request,
                  struct decision *decision, struct error *error)
{
    struct request {
        const char *tool;
        json_t *arguments;
    } read = {0};
    static const struct field fields[] = {
        {"tool", read_name, offsetof(struct request, tool), true},
        {"arguments", read_json, offsetof(struct request, arguments)},
        {NULL},
    };
    if (!read_fields(document, request, fields, &read, error))
        return false;
    if (read.arguments && !json_is_object(read.arguments))
        return fail(error, ERROR_INVALID, "arguments: must be a JSON object");
    *decision = policy_decide(policy, read.tool, read.arguments);
    return true;
}
