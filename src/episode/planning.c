#include "episode/planning.h"

#include "control/bounds.h"
#include "control/image.h"
#include "control/network.h"
#include "control/preload.h"
#include "control/requests.h"
#include "episode/snapshot.h"
#include "host/dumps.h"
#include "host/exposure.h"
#include "host/grants.h"
#include "jobs/history.h"
#include "tools/tools.h"
#include "view/image_resolve.h"

static bool avoid_exposed_tiers(struct arena *arena, struct plan *plan, struct error *error)
{
    enum exposed action = plan->config->audit.exposed;
    struct exposure exposure;
    return action == EXPOSED_ALLOW ||
           (exposure_load(arena, plan->config, &exposure, error) &&
            exposure_avoid(arena, &exposure, action, &plan->selection, error));
}

static bool find_the_programs(struct arena *arena, const struct resolution_cache *cache,
                              struct plan *plan, struct error *error)
{
    if (!plan->task->image)
        return tools_resolve(arena, cache, plan->task, plan->config, &plan->resolved, error);
    struct task *completed = arena_new(arena, struct task);
    *completed = *plan->task;
    plan->task = completed;
    return image_resolve(arena, completed, plan->config, &plan->resolved, error);
}

/* The grants are checked before tools are looked for as well, so that none is looked into. */
bool plan_make(struct arena *arena, const struct resolution_cache *cache, const struct task *task,
               const struct config *config, struct plan *plan, struct error *error)
{
    *plan = (struct plan){.task = task, .config = config};
    struct resolved *resolved = &plan->resolved;
    if (!check_image_fields(task, error) || !grants_resolve(arena, task, config, resolved, error) ||
        !check_protected(resolved, error) || !find_the_programs(arena, cache, plan, error) ||
        !check_protected(resolved, error) ||
        !check_ceiling(task, resolved, &config->ceiling, error))
        return false;
    plan_derive(arena, plan);
    if (!check_image_plan(plan, error))
        return false;
    image_resolve_users(arena, plan);
    return check_workspace_at(resolved, &plan->host, error) &&
           selection_is_expressible(&plan->selection, error) &&
           avoid_exposed_tiers(arena, plan, error) &&
           secrets_granted(arena, plan, &(struct secrets){0}, error) &&
           check_enforceable(plan, error) && history_find_labelled(arena, plan, error) &&
           snapshot_plan(arena, plan, error) && dumps_check_plan(plan, error) &&
           check_preload(plan, error);
}
