#include "jobs/helper_cell.h"

#include <sys/param.h>

void helper_cell_prepare(struct helper_cell *helper, const struct episode_context *context,
                         enum tier tier, struct envelope envelope, const struct resolved_tool *tool)
{
    const struct plan *plan = context->plan;
    envelope.cpu_time_us = 0;
    envelope.stack = DEFAULT_STACK;
    envelope.disk = envelope.on_disk ? MIN(envelope.disk, envelope.memory / 2) : envelope.disk;
    envelope.on_disk = false;
    *helper = (struct helper_cell){
        context, .spec = {plan->config, tier, envelope, .distrusted = plan->host.write}};
    helper->instance = instance_new(&helper->arena, context->loop);
    if (!tool)
        return;
    helper->spec.resolved.program = tool->program;
    list_push(&helper->arena, &helper->spec.resolved.tools, *tool);
}

void helper_cell_borrow(struct helper_cell *helper, int share, const char *path)
{
    helper->spec.resolved.account = helper->context->plan->resolved.account;
    helper->spec.resolved.users = helper->context->plan->resolved.users;
    helper->spec.borrowed.path = path;
    helper->spec.borrowed.tree = helper->context->instance->cell.shared[share];
    helper->spec.borrowed.has_fixed_paths = helper->context->plan->fixed.count;
}

static bool build(struct helper_cell *helper, const char *name, struct error *error)
{
    cell_spec_derive(&helper->arena, &helper->spec);
    return instance_start(&helper->instance, &helper->spec,
                          text_format(&helper->arena, "%s-%s", helper->context->id, name), NULL,
                          error) &&
           instance_await(&helper->instance, error);
}

/* A guest takes long enough to start for the candidate's cell to be ended meanwhile, and none of
 * that is the candidate's time. */
bool helper_cell_start(struct helper_cell *helper, const char *name, struct error *error)
{
    struct instance *owner = helper->context->instance;
    if (!owner)
        return build(helper, name, error);
    owner->helper = owner->ended ? NULL : &helper->instance;
    bool clock_ran = instance_stop_clock(owner);
    bool started = build(helper, name, error);
    owner->helper = NULL;
    if (clock_ran)
        instance_start_clock(owner);
    return started;
}

bool helper_cell_run(struct arena *arena, struct helper_cell *helper, struct command *command,
                     struct error *error)
{
    struct instance *owner = helper->context->instance;
    owner->helper = &helper->instance;
    bool ran = command_run(arena, &helper->instance, command, error);
    owner->helper = NULL;
    return ran;
}

bool helper_cell_end(struct helper_cell *helper, bool succeeded, struct error *error)
{
    struct error later;
    bool destroyed = !helper->context ||
                     instance_destroy(&helper->instance, AT_LEISURE, succeeded ? error : &later);
    arena_free(&helper->arena);
    return destroyed && succeeded;
}
