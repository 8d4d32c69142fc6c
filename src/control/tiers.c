#include "control/tiers.h"

const char *const tier_names[] = {"wasm", "container", "gvisor", "microvm"};

static void escalate(struct arena *arena, struct selection *selection, enum tier to,
                     const char *reason)
{
    while (selection->tier < to)
        list_push(arena, &selection->escalations, {++selection->tier, reason});
}

struct selection tier_select(struct arena *arena, const struct task *task,
                             const struct resolved *resolved, enum hostility least)
{
    static const enum tier native_needs[] = {TIER_CONTAINER, TIER_GVISOR, TIER_MICROVM};
    enum hostility hostility = task->hostility > least ? task->hostility : least;
    struct selection selection = {.tier = TIER_WASM};
    escalate(arena, &selection, TIER_CONTAINER,
             text_format(arena, "%s is a native program",
                         text_percent_encode(arena, resolved->program)));
    escalate(arena, &selection, native_needs[hostility],
             text_format(arena, "native code whose hostility is %s", hostility_names[hostility]));

    list_push(arena, &selection.syscall_groups, "native");
    if (resolved_needs(resolved, NEED_TRACE))
        list_push(arena, &selection.syscall_groups, NEED_TRACE);
    return selection;
}

json_t *profile_to_json(const struct selection *selection)
{
    return json_pack("{so}", "syscalls", strings_to_json(&selection->syscall_groups));
}

json_t *escalation_to_json(const struct escalation *escalation)
{
    return json_pack("{ss ss ss}", "from", tier_names[escalation->to - 1], "to",
                     tier_names[escalation->to], "reason", escalation->reason);
}
