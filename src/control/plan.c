#include "control/plan.h"

/* A tracer in the cell could rewrite a program's arguments after they have been judged. */
static void drop_tracing(struct arena *arena, struct selection *selection)
{
    struct strings kept = {0};
    list_each (group, &selection->syscall_groups)
        if (!text_equal(*group, NEED_TRACE))
            list_push(arena, &kept, *group);
    selection->syscall_groups = kept;
}

void plan_derive(struct arena *arena, struct plan *plan)
{
    plan->host = host_paths_derive(arena, &plan->resolved);
    plan->manifest = manifest_derive(arena, plan->task, &plan->resolved, &plan->host);
    plan->selection = tier_select(arena, plan->task, &plan->resolved, plan->config->min_hostility);
    plan->policies = (struct policies){plan->config->policy, plan->task->policy};
    if (policies_name(&plan->policies, "exec"))
        drop_tracing(arena, &plan->selection);
}

json_t *plan_to_json(const struct plan *plan)
{
    json_t *escalations = json_array();
    list_each (escalation, &plan->selection.escalations)
        json_array_append_new(escalations, escalation_to_json(escalation));
    return json_pack("{so ss so so so}", "manifest", manifest_to_json(&plan->manifest), "tier",
                     tier_names[plan->selection.tier], "profile", profile_to_json(&plan->selection),
                     "escalations", escalations, "resolved", resolved_to_json(&plan->resolved));
}
