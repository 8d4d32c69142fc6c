/* Chooses what enforces a cell's limits, and passes each call on to it. */
#include "episode/limits.h"

#include "episode/limits/cgroup.h"

bool limits_create(struct arena *arena, const char *episode, const struct envelope *envelope,
                   bool require_cgroup, struct limits **limits, struct cell_limits *entry,
                   struct error *error)
{
    const struct limits_order order = {arena, episode, envelope, entry};
    struct cgroup_view view;
    return cgroup_view_read(arena, &view, error) && cgroup_v1_create(&order, &view, limits, error);
}

bool limits_attach(struct limits *limits, struct limited_cell cell, struct error *error)
{
    return !limits->enforcer->attach || limits->enforcer->attach(limits, cell, error);
}

bool limits_hold(struct limits *limits, enum outcome *outcome)
{
    return limits->enforcer->hold(limits, outcome);
}

int64_t limits_period_us(const struct limits *limits)
{
    return limits->period_us;
}

struct draw limits_draw(struct limits *limits)
{
    return limits->enforcer->draw(limits);
}

const char *limits_by(const struct limits *limits)
{
    return limits->enforcer->name;
}

bool limits_destroy(struct limits *limits, struct error *error)
{
    return !limits || cgroups_remove(&limits->cgroups, error);
}

void limits_sweep(struct limits *limits)
{
    list_each (cgroup, &limits->cgroups)
        cgroup_sweep_beside(*cgroup);
}
